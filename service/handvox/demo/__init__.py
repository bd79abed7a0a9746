"""A frame and a clip from handvox's own generator. `scripts/render_demo.py` makes them."""

import json
from pathlib import Path

from handvox.frames.camera import Camera
from handvox.frames.decode import decode_depth
from handvox.numerics.arrays import Array

FOLDER = Path(__file__).parent
FRAME, CLIP = FOLDER / "frame.png", FOLDER / "clip"


def demo_frame() -> tuple[Array, Camera]:
    """One right hand before a person and a wall, 640 x 480, in millimetres."""
    return decode_depth(FRAME.read_bytes()), Camera(**json.loads((FOLDER / "camera.json").read_bytes()))
