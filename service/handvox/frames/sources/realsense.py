"""A live RealSense camera."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handvox.errors import UnavailableError, needs_extra
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame

_PATIENCE_MS = 5000


def realsense_frames(playback: Path | None = None) -> Iterator[Frame]:
    """Frames of the first camera in its default depth mode, or of a recording that the SDK plays as a camera."""
    with needs_extra("realsense"):
        import pyrealsense2 as rs

    try:
        pipeline, config = rs.pipeline(), rs.config()
        config.enable_stream(rs.stream.depth)
        if playback:
            config.enable_device_from_file(str(playback))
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
        while True:
            arrived, frames = pipeline.try_wait_for_frames(_PATIENCE_MS)
            if not arrived:
                raise UnavailableError("the RealSense camera stopped sending frames; check its cable")
            depth = frames.get_depth_frame()
            yield Frame(np.array(depth.get_data()), depth.get_timestamp() / 1000, camera=camera, source="realsense")
    finally:
        pipeline.stop()
