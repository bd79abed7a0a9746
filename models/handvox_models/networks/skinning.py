"""Linear blend skinning of any rig, such as MANO or the cloud decoder's anchor."""

from typing import Any


def skin[Array: Any](vertices: Array, weights: Array, transforms: Array) -> Array:
    """Move rest vertices (..., V, 3) by weights (V, B) and bone transforms (..., B, 3, 4). Takes NumPy or torch."""
    blend = weights @ transforms.reshape(*transforms.shape[:-2], 12)
    x, y, z = vertices[..., 0:1], vertices[..., 1:2], vertices[..., 2:3]
    moved: Array = blend[..., 0::4] * x + blend[..., 1::4] * y + blend[..., 2::4] * z + blend[..., 3::4]
    return moved
