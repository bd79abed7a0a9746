"""Two hands that touch, from a picture of one: few real pictures show that, and signs and gestures often do."""

import math

import numpy as np
from numpy.random import Generator
from PIL import Image

from handvox.hand.layout import own_layout
from handvox.numerics.arrays import Floats

_GAP_M = -0.005, 0.03  # from the outermost joint to the mirror
_SLIDE_M, _SEAM_M = 0.012, 0.006


def with_mirror_image(rng: Generator, image: Image.Image, joints: Floats) -> tuple[Image.Image, Floats]:
    """The picture with a mirror stood beside its hand, and the other hand's centre. `joints` (21, 3) are in pixels.

    The mirror runs roughly along the palm, and its image is slid a little, so that the two are not quite alike.
    """
    scale, pixels = own_layout().size(joints), joints[:, :2]
    angle = math.atan2(*(pixels[9] - pixels[0])[::-1]) + rng.normal(0, 0.5) + rng.choice([0, math.pi])
    along, normal = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    distance = (pixels @ normal).max() + scale * rng.uniform(*_GAP_M)
    flip, slide = np.eye(2) - 2 * np.outer(normal, normal), along * scale * rng.normal(0, _SLIDE_M)
    data = np.column_stack([flip, 2 * distance * normal - slide]).ravel().tolist()
    mirrored = image.convert("RGBA").transform(image.size, Image.Transform.AFFINE, data, Image.Resampling.BILINEAR)
    x, y = (np.arange(count, dtype=np.float32) + 0.5 for count in image.size)
    beyond = ((x * normal[0] + y[:, None] * normal[1] - distance) / (scale * _SEAM_M) + 0.5).clip(0, 1)
    mask = Image.fromarray((beyond * np.asarray(mirrored.getchannel("A"))).astype(np.uint8))
    return Image.composite(mirrored.convert("RGB"), image, mask), flip @ pixels.mean(0) + 2 * distance * normal + slide
