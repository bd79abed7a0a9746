"""The registrations that need no network (HandVoxNet++, section 4.3)."""

import numpy as np

from handvox.hand.layout import own_layout
from handvox.registration.nrga import nrga_by_segments
from handvox.voxels.occupancy import hand_occupancy


def warm_registrations() -> None:
    """Load their kernels, so that no request waits for a compiler."""
    layout = own_layout()
    vertices = layout.vertices_m * np.float32(4)
    nrga_by_segments(vertices, hand_occupancy(vertices, layout) - np.float32(0.5), layout)
