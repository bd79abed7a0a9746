"""Pictures for people: shaded depth or colour, with each hand's mesh and skeleton on it."""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.view import View, stored_values
from handvox.hand.cloud import PART_COLOURS
from handvox.hand.layout import Layout, own_layout
from handvox.hand.openxr import AXIS_SIGNS
from handvox.numerics.arrays import Array, Floats, Integers, unit
from handvox.options import Axes
from handvox.result import Hand

_MESH_COLOURS = {"right": (255, 170, 110), "left": (110, 200, 255)}
_MESH_OPACITY, _AMBIENT = 0.6, 0.3
_OVERLAY_WIDTH, _PREVIEW_WIDTH, _LARGEST_OVERLAY = 960, 848, 4096


def shaded_depth(frame: Frame, camera: Camera | None, longest_side: int = 4096) -> Image.Image:
    """Grey: brighter where nearer and where a surface faces the camera. Black where there is no reading."""
    camera, step = camera or frame.camera, -(-max(frame.pixels.shape) // longest_side)
    limits = (camera.depth_unit, camera.max_depth) if camera else (None, None)
    values, unit_m, limit = stored_values(frame.pixels[::step, ::step], *limits)
    valid = (values > 0) & (values < limit)
    z_m = np.where(valid, values, np.float32(0)) * np.float32(unit_m)
    slope = np.sqrt(np.diff(z_m, axis=0, append=z_m[-1:]) ** 2 + np.diff(z_m, axis=1, append=z_m[:, -1:]) ** 2)
    facing = 1 / (1 + slope * (0.25 * z_m.shape[1]) / (z_m + 1e-3))
    grey: Array = (valid * (0.45 + 0.55 * facing) * (40 + 215 / (1 + 0.7 * z_m * z_m))).astype(np.uint8)
    return Image.fromarray(grey)


def shows_color(frame: Frame, color_was_read: bool) -> bool:
    """Whether hands belong on the frame's colour. A result's pixels are the depth's, so it must be aligned to that."""
    is_aligned = frame.color is not None and not (frame.camera and frame.camera.color)
    return frame.depth is None or (color_was_read and is_aligned)


def _shown(frame: Frame, camera: Camera | None, longest_side: int, on_color: bool = False) -> Image.Image:
    if frame.color is None or not (on_color or frame.depth is None):
        return shaded_depth(frame, camera, longest_side)
    return Image.fromarray(frame.color).reduce(-(-max(frame.color.shape) // longest_side))


def preview_jpeg(frame: Frame, camera: Camera | None) -> bytes:
    file = io.BytesIO()
    _shown(frame, camera, _PREVIEW_WIDTH).save(file, "JPEG", quality=85)
    return file.getvalue()


def _placed(frame: Frame, camera: Camera | None, hand: Hand, points_m: Floats, axes: Axes) -> tuple[Floats, Floats]:
    """Points of a result as the camera sees them, and their pixels. A picture's hand is placed by its joints."""
    if frame.depth is not None:
        view = View.of(frame, camera)
        seen_m = view.from_space(points_m * AXIS_SIGNS[axes])
        return seen_m, view.pixels(seen_m)
    joints_m, points_m = (each * AXIS_SIGNS[axes] for each in (hand.joints, points_m))
    per_metre = np.sqrt(hand.pixels.var(0).sum() / joints_m[:, :2].var(0).sum())
    return points_m + (0, 0, 1), (points_m - joints_m.mean(0))[:, :2] * per_metre + hand.pixels.mean(0)


def overlay(
    frame: Frame,
    camera: Camera | None,
    hands: list[Hand],
    axes: Axes = "opencv",
    layout: Layout | None = None,
    captions: bool = True,
    on_color: bool = False,
) -> Image.Image:
    """On the frame's depth, unless it has none or `on_color` asks for its aligned colour."""
    plain, layout = _shown(frame, camera, _LARGEST_OVERLAY, on_color), layout or own_layout()
    times = max(1, min(round(_OVERLAY_WIDTH / max(plain.size) + 0.01), 4))
    picture = plain.resize((plain.width * times, plain.height * times), Image.Resampling.NEAREST).convert("RGB")
    zoom = picture.width / frame.pixels.shape[1]
    for hand in hands:
        if hand.cloud:
            points_m, pixels = _placed(frame, camera, hand, hand.cloud.points, axes)
            draw, order = ImageDraw.Draw(picture), np.argsort(-points_m[:, 2])
            for place, part in zip(((pixels[order] + 0.5) * zoom).tolist(), hand.cloud.parts[order], strict=True):
                draw.circle(place, 1.5, PART_COLOURS[part])
        elif hand.vertices is not None:
            meshed, (points_m, pixels) = picture.copy(), _placed(frame, camera, hand, hand.vertices, axes)
            _draw_mesh(ImageDraw.Draw(meshed), layout.faces, points_m, (pixels + 0.5) * zoom, _MESH_COLOURS[hand.side])
            picture = Image.blend(picture, meshed, _MESH_OPACITY)
    for hand in hands:
        _draw_skeleton(ImageDraw.Draw(picture), layout.joint_parents, (hand.pixels + 0.5) * zoom)
        if captions:
            label = f"{hand.side} {hand.score:.2f}" + ("" if hand.id is None else f" #{hand.id}")
            place = tuple((hand.pixels[0] + 0.5) * zoom + 6)
            ImageDraw.Draw(picture).text(place, label, "white", font_size=16, stroke_width=2, stroke_fill="black")
    return picture


@cache
def _palette() -> Image.Image:
    lit = np.linspace(_AMBIENT, 1, 15)[:, None, None, None] * list(_MESH_COLOURS.values()) * _MESH_OPACITY
    meshes = lit + np.linspace(0, 225, 6)[:, None, None] * (1 - _MESH_OPACITY)
    colours = np.concatenate([np.linspace((0, 0, 0), (255, 255, 255), 64), PART_COLOURS, meshes.reshape(-1, 3)])
    palette = Image.new("P", (1, 1))
    palette.putpalette(colours.round().astype(np.uint8).tobytes())
    return palette


def in_palette(depth_overlay: Image.Image) -> Image.Image:
    """In 8 bits a pixel, which saves as a PNG several times as fast."""
    return depth_overlay.quantize(palette=_palette(), dither=Image.Dither.NONE)


def _draw_mesh(
    draw: ImageDraw.ImageDraw, faces: Integers, points_m: Floats, pixels: Floats, colour: tuple[int, int, int]
) -> None:
    a, b, c = points_m[faces].swapaxes(0, 1)
    light = _AMBIENT + (1 - _AMBIENT) * abs((unit(np.cross(b - a, c - a)) * unit(a)).sum(1))
    order = np.argsort(-(a + b + c)[:, 2])
    fills = (light[order, None] * colour).astype(int).tolist()
    for corners, fill in zip(pixels[faces[order]].reshape(-1, 6).tolist(), fills, strict=True):
        draw.polygon(corners, tuple(fill))


def _draw_skeleton(draw: ImageDraw.ImageDraw, parents: tuple[int, ...], pixels: Floats) -> None:
    points = [(x, y) for x, y in pixels.tolist()]
    for joint, parent in enumerate(parents[1:], 1):
        colour = PART_COLOURS[1 + (joint - 1) * 5 // (len(parents) - 1)]
        draw.line([points[joint if parent < 0 else parent], points[joint]], colour, 2)
        draw.circle(points[joint], 3, colour, "black")
