"""A frame, a clip and some scenes from handvox's own generator. `scripts/render_demo.py` makes them."""

import json
from pathlib import Path

from handvox.frames.camera import Camera
from handvox.frames.decode import decode_depth
from handvox.numerics.arrays import Array

FOLDER = Path(__file__).parent
FRAME, CLIP, SCENES = FOLDER / "frame.png", FOLDER / "clip", FOLDER / "scenes"


def demo_frame() -> tuple[Array, Camera]:
    """One right hand before a person and a wall, 640 x 480, in millimetres."""
    return decode_depth(FRAME.read_bytes()), Camera(**json.loads((FOLDER / "camera.json").read_bytes()))


def demo_scenes() -> tuple[list[Array], Camera]:
    """Hands in the air, on tables and at work, among clutter, through the same camera and various sensors."""
    return [decode_depth(path.read_bytes()) for path in sorted(SCENES.glob("*.png"))], demo_frame()[1]
