"""ROS's image messages, raw and compressed, to depth arrays."""

import struct
from typing import Any

import numpy as np

from handvox.errors import BadFrameError
from handvox.frames.decode import PNG, decode_depth
from handvox.frames.limits import NOT_DEPTH, check_size
from handvox.numerics.arrays import Array, kernel

_TYPES = {"16uc1": "u2", "mono16": "u2", "z16": "u2", "32fc1": "f4", "64fc1": "f8"}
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
    check_size(image.width, image.height)
    dtype = np.dtype((">" if image.is_bigendian else "<") + _TYPES[image.encoding.lower()])
    if len(image.data) != image.step * image.height or image.step < image.width * dtype.itemsize:
        raise BadFrameError(
            f"the image has {len(image.data)} bytes, which is not {image.height} rows of {image.width} pixels"
        )
    return np.ndarray((image.height, image.width), dtype, image.data, strides=(image.step, dtype.itemsize))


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
