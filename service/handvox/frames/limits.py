"""The limits on a frame, and the advice for a frame of the wrong kind."""

from handvox.errors import BadFrameError, TooLargeError

MOST_PIXELS = 4096 * 4096
MOST_PICTURE_PIXELS = 64_000_000
MOST_BYTES = 64 * 2**20
LATEST_SECONDS, LONGEST_STEP_S = 1e11, 5.0  # past the year 5000, or this far apart, timestamps are not in seconds
NOT_DEPTH = "it holds no metric depth; save the sensor's own 16-bit or float values, or use the color model"
NOT_A_PICTURE = "the color model takes 8-bit pictures; for depth, use the depth model"


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise TooLargeError(f"the frame is {width}x{height}, over the limit of 4096x4096 pixels; shrink or crop it")
    if width <= 0 or height <= 0:
        raise BadFrameError(f"the frame is {width}x{height}, so it has no pixels")


def check_bytes(count: int, limit: int = MOST_BYTES) -> None:
    if count > limit:
        raise TooLargeError(f"the frame is over the limit of {limit / 2**20:g} MiB; shrink, crop or compress it")
