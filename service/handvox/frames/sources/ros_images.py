"""ROS's image messages, raw and compressed, to arrays of depth or colour."""

import re
import struct
from typing import Any

import numpy as np

from handvox.errors import BadFrameError, needs_extra
from handvox.frames.decode import PNG, decode_depth
from handvox.frames.limits import MOST_BYTES, NOT_DEPTH, check_bytes, check_size
from handvox.frames.picture import decode_picture
from handvox.numerics.arrays import Array, kernel

_TYPES = {"16uc1": "u2", "mono16": "u2", "z16": "u2", "32fc1": "f4", "64fc1": "f8"}
# Each colour encoding's name in FFmpeg, and its bytes a pixel.
_COLORS = {
    "rgb8": ("rgb24", 3),
    "bgr8": ("bgr24", 3),
    "rgba8": ("rgba", 4),
    "bgra8": ("bgra", 4),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), ("yuyv422", 2)),
    **dict.fromkeys(("uyvy", "yuv422"), ("uyvy422", 2)),
    **{name: (name, 1) for name in ("bayer_rggb8", "bayer_bggr8", "bayer_gbrg8", "bayer_grbg8")},
}
_ZSTD = re.compile(r"(\w+); zstd; (\d+)x(\d+) step=(\d+)")  # RealSense's format for what PNG cannot hold
_HEADER = struct.Struct("<iff")  # of `compressedDepth`: a format, and two terms of the inverse depth


def holds_depth(image: Any) -> bool:
    """Whether its values can be depth. An infrared picture's can too."""
    if not hasattr(image, "format"):
        return image.encoding.lower() in _TYPES
    is_16_bit_png = bytes(image.data[:8]) == PNG and bytes(image.data[24:25]) == b"\x10"
    return bool("compressedDepth" in image.format or image.format.partition(";")[0].lower() in _TYPES or is_16_bit_png)


def depth_of(image: Any) -> Array:
    if hasattr(image, "format"):
        return _decompressed(image.format, image.data.tobytes())
    if not holds_depth(image):
        raise BadFrameError(f"the image is {image.encoding!r:.20}: {NOT_DEPTH}")
    dtype = np.dtype((">" if image.is_bigendian else "<") + _TYPES[image.encoding.lower()])
    return _rows(image.data, image.width, image.height, image.step, dtype.itemsize).view(dtype)


def holds_color(image: Any) -> bool:
    if not hasattr(image, "format"):
        return image.encoding.lower() in _COLORS
    if zstd := _ZSTD.match(image.format):
        return zstd[1].lower() in _COLORS
    return bool(re.match(r"(rgb|bgr|yuv|yuy|uyvy|jpe?g|png)", image.format, re.IGNORECASE)) and not holds_depth(image)


def color_of(image: Any) -> Array:
    """(H, W, 3) bytes: red, green, blue."""
    if not holds_color(image):
        raise BadFrameError("the colour topic has an image that is not in colour")
    if not hasattr(image, "format"):
        return _converted(image.encoding, image.data, image.width, image.height, image.step)
    if zstd := _ZSTD.match(image.format):
        from imagecodecs import ZstdError, zstd_decode

        width, height, step = map(int, zstd.groups()[1:])
        check_bytes(step * height, 2 * MOST_BYTES)
        try:
            data = np.frombuffer(zstd_decode(image.data, out=step * height), np.uint8)
        except ZstdError as error:
            raise BadFrameError("the compressed colour image is truncated or corrupt") from error
        return _converted(zstd[1], data, width, height, step)
    pixels = decode_picture(image.data.tobytes())
    # ROS names the order in which OpenCV was given the channels, and OpenCV takes the first for blue.
    return np.ascontiguousarray(pixels[..., ::-1]) if "compressed rgb" in image.format else pixels


def _rows(data: Array, width: int, height: int, step: int, pixel_bytes: int) -> Array:
    """Each row's bytes, without its padding."""
    check_size(width, height)
    if len(data) != step * height or step < width * pixel_bytes:
        raise BadFrameError(f"the image has {len(data)} bytes, which is not {height} rows of {width} pixels")
    return data.reshape(height, step)[:, : width * pixel_bytes]


def _converted(encoding: str, data: Array, width: int, height: int, step: int) -> Array:
    name, pixel_bytes = _COLORS[encoding.lower()]
    rows = _rows(data, width, height, step, pixel_bytes)
    if name == "rgb24":
        return np.ascontiguousarray(rows).reshape(height, width, 3)
    if pixel_bytes < 3 and (width % 2 or (pixel_bytes == 1 and (height % 2 or height < 4))):
        raise BadFrameError(f"a {encoding} image cannot be {width}x{height}")
    with needs_extra("recordings"):
        import av

    picture = av.VideoFrame(width, height, name)
    plane = picture.planes[0]
    np.ndarray(rows.shape, np.uint8, memoryview(plane), strides=(plane.line_size, 1))[:] = rows
    return np.ascontiguousarray(picture.to_ndarray(format="rgb24"))


def _decompressed(form: str, data: bytes) -> Array:
    if "compressedDepth" not in form or data.startswith(PNG):
        return decode_depth(data)
    if len(data) < _HEADER.size + 8:
        raise BadFrameError("the compressed depth image is truncated")
    (_, scale, offset), body = _HEADER.unpack_from(data), data[_HEADER.size :]
    if "rvl" in form:
        width, height = struct.unpack_from("<II", body)
        check_size(width, height)
        values = np.zeros((height, width), np.uint16)
        if not _fill_from_rvl(np.frombuffer(body, "<u4", (len(body) - 8) // 4, 8), values.reshape(-1)):
            raise BadFrameError("the RVL depth image is truncated or corrupt")
    else:
        values = decode_depth(body)
    if not form.lower().startswith("32fc1"):
        return values
    with np.errstate(divide="ignore", invalid="ignore"):  # floats are stored as inverse depth
        return np.where(values > 0, np.float32(scale) / (values.astype(np.float32) - np.float32(offset)), np.float32(0))


@kernel
def _next_number(words: Array, at: int) -> tuple[int, int]:
    """The number at this nibble, and the nibble after it; -1 past the end. A nibble has 3 bits, and a flag for more."""
    number = 0
    for shift in range(0, 33, 3):
        if at >= 8 * len(words):
            break
        nibble, at = np.int64(words[at // 8]) >> (28 - 4 * (at % 8)) & 15, at + 1
        number |= int(nibble & 7) << shift
        if nibble < 8:
            return number, at
    return -1, at


@kernel
def _fill_from_rvl(words: Array, out: Array) -> bool:
    """RVL (Wilson, 2017): a run of zeros, then a run of values as zigzag differences, again and again."""
    at = filled = value = 0
    while filled < len(out):
        zeros, at = _next_number(words, at)
        count, at = _next_number(words, at)
        if min(zeros, count) < 0 or filled + zeros + count > len(out):
            return False
        for index in range(filled + zeros, filled + zeros + count):
            step, at = _next_number(words, at)
            if step < 0:
                return False
            value += (step >> 1) ^ -(step & 1)
            out[index] = value
        filled += zeros + count
    return True
