"""What two networks see of a depth frame: the detector all of it, small; the verifier a proposal's surroundings."""

from dataclasses import replace

import numpy as np

from handvox.frames.pinhole import DepthImage, Pinhole
from handvox.numerics.arrays import Floats, read_only

WIDTH, HEIGHT = 160, 128
VOTE_STRIDE = 4  # every fourth pixel of every fourth row votes
CROP_PX, CROP_M = 88, 0.6  # the verifier's; wide enough to show whether a forearm leads to the hand
_OFFSETS = (np.arange(CROP_PX) + 0.5) / CROP_PX - 0.5
LONGEST_FOCAL = 160.0  # keeps a hand in a narrow view or a tight crop at a size that the detector knows


def shrunken_pinhole(pinhole: Pinhole, width: int, height: int) -> Pinhole:
    """The intrinsics that centre a whole picture in the detector's view."""
    focal = min(WIDTH * pinhole.fx / width, HEIGHT * pinhole.fy / height, LONGEST_FOCAL)
    cx = (WIDTH - 1) / 2 + (pinhole.cx - (width - 1) / 2) * focal / pinhole.fx
    cy = (HEIGHT - 1) / 2 + (pinhole.cy - (height - 1) / 2) * focal / pinhole.fy
    return Pinhole(focal, focal, cx, cy)


def shrink(depth: DepthImage, box: Floats | None = None) -> tuple[Floats, Pinhole]:
    """Depth (128, 160) in metres, from the nearest pixels so that no edge is blended, and its intrinsics.

    With a `box` of corner pixels (2, 2), only the part of the frame inside it.
    """
    if box is not None:
        (left, top), (right, bottom) = np.rint(box).clip(0, depth.values.shape[::-1]).astype(int).tolist()
        values = read_only(depth.values[top : bottom + 1, left : right + 1])
        depth = replace(depth, values=values, pinhole=depth.pinhole.window(left, top))
    full, (height, width) = depth.pinhole, depth.values.shape
    small = shrunken_pinhole(full, max(width, 1), max(height, 1))
    rows = np.floor((np.arange(HEIGHT) - small.cy) * full.fy / small.fy + full.cy + 0.5).astype(np.int64)
    columns = np.floor((np.arange(WIDTH) - small.cx) * full.fx / small.fx + full.cx + 0.5).astype(np.int64)
    return depth.sample_m(rows, columns), small


def surroundings(depth: DepthImage, centre_m: Floats, size_m: float = CROP_M) -> dict[str, Floats]:
    """The verifier's inputs: the depth (88, 88) in metres across `size_m` around a point, and that point's depth."""
    (x_m, y_m, z_m), pinhole = centre_m.tolist(), depth.pinhole
    z_m, across_m = max(z_m, 0.05), _OFFSETS * size_m
    columns = np.floor((across_m + x_m) * (pinhole.fx / z_m) + (pinhole.cx + 0.5)).astype(np.int64)
    rows = np.floor((across_m + y_m) * (pinhole.fy / z_m) + (pinhole.cy + 0.5)).astype(np.int64)
    return {"crop_m": depth.sample_m(rows, columns), "centre_z_m": np.array(z_m, np.float32)}
