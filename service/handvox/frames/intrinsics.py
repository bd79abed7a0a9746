"""Where a source's camera comes from. One calibration may serve several sizes of frame, so each is a function of it."""

import math
from collections.abc import Callable
from functools import lru_cache

from handvox.errors import BadCameraError
from handvox.frames.camera import Camera
from handvox.frames.camera_fields import Size

Intrinsics = Callable[[Size | None], Camera]  # without a size, the camera must state its own or need none

NO_INTRINSICS = (
    'pass --camera FILE, or put a camera.json beside the frames: {"fx": ..., "fy": ..., "cx": ..., "cy": ..., '
    '"depth_unit": 0.001}. RealSense prints them with `rs-enumerate-devices -c`, ROS has them in camera_info, Azure '
    "Kinect in calibration.json, and Record3D in metadata.json. With none, give the view's width with --fov DEGREES"
)


def raw_size(intrinsics: Intrinsics | None) -> tuple[int | None, int | None]:
    """The width and height that a camera states. Only raw pixels need them before they are decoded."""
    try:
        camera = intrinsics(None) if intrinsics else None
    except BadCameraError:
        camera = None
    return (camera.width, camera.height) if camera else (None, None)


def of_field_of_view(degrees: float) -> Intrinsics:
    """Square pixels, centred, and this wide across."""
    if not 10 <= degrees <= 150:
        raise BadCameraError(f"--fov is the view's width in degrees, from 10 to 150, not {degrees}")

    @lru_cache(maxsize=4)
    def camera(size: Size | None) -> Camera:
        if size is None:
            raise BadCameraError("raw pixels need a camera file with width and height, in place of --fov")
        focal = size[0] / 2 / math.tan(math.radians(degrees) / 2)
        return Camera(focal, focal, (size[0] - 1) / 2, (size[1] - 1) / 2)

    return camera
