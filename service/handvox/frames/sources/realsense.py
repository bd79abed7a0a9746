"""A live RealSense camera."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from handvox.errors import UnavailableError, needs_extra
from handvox.frames.calibration import Calibration
from handvox.frames.camera import Camera, ColorCamera
from handvox.frames.frame import Frame
from handvox.frames.sources.pairing import MOST_APART_S, color_camera, from_columns

_PATIENCE_MS = 5000


def _configured(playback: Path | None, color: bool) -> tuple[Any, Any]:
    with needs_extra("realsense"):
        import pyrealsense2 as rs

    pipeline, config = rs.pipeline(), rs.config()
    config.enable_stream(rs.stream.depth)
    if color:
        # 0 is any rate. Without a rate, the SDK takes the format for a stream's index.
        config.enable_stream(rs.stream.color, rs.format.rgb8, 0)
    if playback:
        config.enable_device_from_file(str(playback))
    return pipeline, config


def has_color(playback: Path | None = None) -> bool:
    """Whether the first camera can give colour with its depth. It is not started."""
    try:
        pipeline, config = _configured(playback, color=True)
        return bool(config.can_resolve(pipeline))
    except RuntimeError:
        return False


def _color_camera(depths: Any, colors: Any) -> ColorCamera:
    """From the two streams' profiles."""
    lens, pose = colors.as_video_stream_profile().get_intrinsics(), depths.get_extrinsics_to(colors)
    values = {name: getattr(lens, name) for name in ("fx", "fy", "ppx", "ppy", "width", "height", "coeffs")}
    calibration = Calibration(values | {"model": lens.model.name})
    return color_camera(calibration.fields(None), from_columns(pose.rotation, pose.translation))


def realsense_frames(playback: Path | None = None, *, color: bool = False) -> Iterator[Frame]:
    """Frames of the first camera in its default modes, or of a recording that the SDK plays as a camera."""
    with needs_extra("realsense"):
        import pyrealsense2 as rs

    color = color and has_color(playback)
    try:
        pipeline, config = _configured(playback, color)
        profile = pipeline.start(config)
    except RuntimeError as error:
        raise UnavailableError(
            f"no RealSense camera could be started ({error}); plug one in, and close other programs that use it"
        ) from None
    try:
        lens = profile.get_stream(rs.stream.depth).as_video_stream_profile().get_intrinsics()
        unit_m = float(f"{profile.get_device().first_depth_sensor().get_depth_scale():.6g}")
        camera = Camera(lens.fx, lens.fy, lens.ppx, lens.ppy, unit_m)
        if any(lens.coeffs):  # the SDK has several lens models, so it is asked for each ray
            rays = [
                [rs.rs2_deproject_pixel_to_point(lens, [u, v], 1) for u in range(lens.width)]
                for v in range(lens.height)
            ]
            camera = Camera(rays=np.array(rays), depth_unit=unit_m)
        if color:
            streams = profile.get_stream(rs.stream.depth), profile.get_stream(rs.stream.color)
            camera = replace(camera, color=_color_camera(*streams))
        while True:
            arrived, frames = pipeline.try_wait_for_frames(_PATIENCE_MS)
            if not arrived:
                raise UnavailableError("the RealSense camera stopped sending frames; check its cable")
            depth, picture = frames.get_depth_frame(), frames.get_color_frame()
            seconds = depth.get_timestamp() / 1000
            # The SDK repeats the last picture when the next is late.
            in_time = picture and abs(picture.get_timestamp() / 1000 - seconds) <= MOST_APART_S
            pixels = np.array(picture.get_data()) if in_time else None
            yield Frame(np.array(depth.get_data()), seconds, camera=camera, source="realsense", color=pixels)
    finally:
        pipeline.stop()
