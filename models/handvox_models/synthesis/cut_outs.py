"""A real hand cut from its picture along its joints, to be put before a face or beside another hand."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from handvox.hand.layout import own_layout
from handvox.hand.skeleton import JOINT_PARENTS
from handvox.numerics.arrays import Floats

_FINGER_M, _PALM_M, _WRIST_M, _FOREARM_M = 0.021, 0.028, 0.055, 0.09  # three widths and a length
_PALM = [0, 1, 2, 5, 9, 13, 17, 0]


def hand_mask(rng: Generator, size: tuple[int, int], joints: Floats) -> Image.Image:
    """White on the hand and some forearm, in a picture of this size. `joints` (21, 3) are in pixels."""
    scale, pixels = own_layout().size(joints), joints[:, :2]
    mask, thickness = Image.new("L", size), scale * rng.uniform(0.85, 1.15)
    draw = ImageDraw.Draw(mask)

    def stroke(start: Floats, end: Floats, width_m: float) -> None:
        draw.line([*start, *end], 255, round(width_m * thickness))
        for point in (start, end):
            draw.circle(point.tolist(), width_m * thickness / 2, 255)

    draw.polygon(pixels[_PALM].ravel().tolist(), 255)
    for joint in range(1, len(pixels)):
        stroke(pixels[JOINT_PARENTS[joint]], pixels[joint], _PALM_M if joint in _PALM else _FINGER_M)
    along = (joints[0] - joints[9]) / np.linalg.norm(joints[0] - joints[9])
    stroke(pixels[0], pixels[0] + along[:2] * _FOREARM_M * scale * rng.random(), _WRIST_M)
    return mask.filter(ImageFilter.BoxBlur(scale * rng.uniform(0.001, 0.003)))
