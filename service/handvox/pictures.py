"""Pictures for people: shaded depth, with each hand's mesh and skeleton on it."""

import io

import numpy as np
from PIL import Image, ImageDraw

from handvox.arrays import Array, Floats, Integers, unit
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.view import View, stored_values
from handvox.hand.layout import Layout, own_layout
from handvox.hand.openxr import AXIS_SIGNS
from handvox.options import Axes
from handvox.result import Hand

_FINGER_COLOURS = ("#ff5252", "#ffd740", "#69f0ae", "#40c4ff", "#e040fb")
_MESH_COLOURS = {"right": (255, 170, 110), "left": (110, 200, 255)}
_OVERLAY_WIDTH, _PREVIEW_WIDTH = 960, 848


def shaded_depth(frame: Frame, camera: Camera | None, longest_side: int = 4096) -> Image.Image:
    """Grey: brighter where nearer and where a surface faces the camera. Black where there is no reading."""
    camera, step = camera or frame.camera, -(-max(frame.depth.shape) // longest_side)
    limits = (camera.depth_unit, camera.max_depth) if camera else (None, None)
    values, unit_m, limit = stored_values(frame.depth[::step, ::step], *limits)
    valid = (values > 0) & (values < limit)
    z_m = np.where(valid, values, np.float32(0)) * np.float32(unit_m)
    slope = np.hypot(np.diff(z_m, axis=0, append=z_m[-1:]), np.diff(z_m, axis=1, append=z_m[:, -1:]))
    facing = 1 / (1 + slope * (0.25 * z_m.shape[1]) / (z_m + 1e-3))
    grey: Array = (valid * (0.45 + 0.55 * facing) * (40 + 215 / (1 + 0.7 * z_m * z_m))).astype(np.uint8)
    return Image.fromarray(grey)


def preview_jpeg(frame: Frame, camera: Camera | None) -> bytes:
    file = io.BytesIO()
    shaded_depth(frame, camera, _PREVIEW_WIDTH).save(file, "JPEG", quality=85)
    return file.getvalue()


def overlay(
    frame: Frame,
    camera: Camera | None,
    hands: list[Hand],
    axes: Axes = "opencv",
    layout: Layout | None = None,
    captions: bool = True,
) -> Image.Image:
    view, grey, layout = View.of(frame, camera), shaded_depth(frame, camera), layout or own_layout()
    zoom = max(1, min(round(_OVERLAY_WIDTH / max(grey.size) + 0.01), 4))
    picture = grey.resize((grey.width * zoom, grey.height * zoom), Image.Resampling.NEAREST).convert("RGB")
    for hand in hands:
        if hand.vertices is not None:
            meshed = picture.copy()
            points_m = view.from_space(hand.vertices * AXIS_SIGNS[axes])
            _draw_mesh(
                ImageDraw.Draw(meshed),
                layout.faces,
                points_m,
                (view.pixels(points_m) + 0.5) * zoom,
                _MESH_COLOURS[hand.side],
            )
            picture = Image.blend(picture, meshed, 0.6)
    for hand in hands:
        _draw_skeleton(ImageDraw.Draw(picture), layout.joint_parents, (hand.pixels + 0.5) * zoom)
        if captions:
            label = f"{hand.side} {hand.score:.2f}" + ("" if hand.id is None else f" #{hand.id}")
            place = tuple((hand.pixels[0] + 0.5) * zoom + 6)
            ImageDraw.Draw(picture).text(place, label, "white", font_size=16, stroke_width=2, stroke_fill="black")
    return picture


def _draw_mesh(
    draw: ImageDraw.ImageDraw, faces: Integers, points_m: Floats, pixels: Floats, colour: tuple[int, int, int]
) -> None:
    a, b, c = points_m[faces].swapaxes(0, 1)
    light = 0.3 + 0.7 * abs((unit(np.cross(b - a, c - a)) * unit(a)).sum(1))
    order = np.argsort(-(a + b + c)[:, 2])
    fills = (light[order, None] * colour).astype(int).tolist()
    for corners, fill in zip(pixels[faces[order]].reshape(-1, 6).tolist(), fills, strict=True):
        draw.polygon(corners, tuple(fill))


def _draw_skeleton(draw: ImageDraw.ImageDraw, parents: tuple[int, ...], pixels: Floats) -> None:
    points = [(x, y) for x, y in pixels.tolist()]
    for joint, parent in enumerate(parents[1:], 1):
        colour = _FINGER_COLOURS[(joint - 1) * 5 // (len(parents) - 1)]
        draw.line([points[joint if parent < 0 else parent], points[joint]], colour, 2)
        draw.circle(points[joint], 3, colour, "black")
