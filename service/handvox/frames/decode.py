"""A file's bytes, or raw pixels, to a depth array. Sizes are checked from the header, before decoding."""

import io
import math
import tokenize
import warnings
from typing import Literal

import numpy as np
from numpy.lib import format as npy
from PIL import Image, UnidentifiedImageError

from handvox.errors import BadFrameError, HandvoxError, TooLargeError
from handvox.frames.limits import MOST_PIXELS, NOT_DEPTH, check_bytes, check_size
from handvox.numerics.arrays import Array
from handvox.options import check_choice

RawType = Literal["uint16", "float32"]
_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\x93NUMPY")
_OTHER_PICTURES = (b"\xff\xd8\xff", b"GIF8", b"RIFF", b"BM")

# Frames have a lower limit of their own, with a better message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode_depth(data: bytes, width: int | None = None, height: int | None = None, dtype: str = "uint16") -> Array:
    """Decode 16-bit PNG, TIFF, PGM or .npy; or, given a size that the byte count matches, little-endian pixels."""
    check_bytes(len(data))
    check_choice("dtype", dtype, RawType)
    if not data:
        raise BadFrameError("the frame is empty; send a depth file's bytes")
    no_format = "the frame is not a PNG, TIFF, PGM or .npy file; for raw pixels, give width and height"
    if width is not None and height is not None and not data.startswith(_SIGNATURES):
        check_size(width, height)
        expected = width * height * np.dtype(dtype).itemsize
        if len(data) == expected:
            return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).reshape(height, width)
        if len(data) == 3 * width * height:
            raise BadFrameError(f"the frame has 3 bytes a pixel, like a colour picture: {NOT_DEPTH}")
        no_format = (
            f"a raw {width}x{height} {dtype} frame has {expected} bytes, not {len(data)}; check width, height and dtype"
        )
    if data.startswith(npy.MAGIC_PREFIX):
        return decode_npy(data)
    try:
        return _decode_picture(data)
    except HandvoxError:
        raise
    except Image.DecompressionBombError:
        raise TooLargeError("the frame is over the limit of 4096x4096 pixels; shrink or crop it") from None
    except (OSError, ValueError, SyntaxError, TypeError, EOFError) as error:
        if not isinstance(error, UnidentifiedImageError) or data.startswith((*_SIGNATURES, b"II*\0", b"MM\0*")):
            raise BadFrameError("the file is truncated or corrupt; save or copy it again") from error
        if data.startswith(_OTHER_PICTURES):
            raise BadFrameError(f"the frame is an 8-bit picture: {NOT_DEPTH}") from None
        raise BadFrameError(no_format) from None


def _decode_picture(data: bytes) -> Array:
    with Image.open(io.BytesIO(data), formats=("PNG", "TIFF", "PPM")) as picture:
        check_size(*picture.size)
        if not picture.mode.startswith(("I", "F")):
            raise BadFrameError(f"the frame is an 8-bit or colour picture (mode {picture.mode}): {NOT_DEPTH}")
        if getattr(picture, "is_animated", False):
            raise BadFrameError("the file holds several pictures; save each frame in a file of its own")
        if picture.format == "PPM" and picture.mode != "F":
            # Pillow would stretch the values until the file's stated maximum is 65535.
            body = data[picture.tile[0].offset :]
            values = np.fromstring(body, np.uint16, sep=" ") if data[1:2] == b"2" else np.frombuffer(body, ">u2")
            return values[: picture.width * picture.height].reshape(picture.height, picture.width)
        if picture.format == "PNG":
            Image.open(io.BytesIO(data)).verify()  # decoding alone skips the checksums
        return np.asarray(picture)


def decode_npy(data: bytes) -> Array:
    """An array of numbers from a .npy file's bytes. Nothing is unpickled."""
    file = io.BytesIO(data)
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise BadFrameError("the .npy file's header is corrupt; save it again") from error
    if dtype.kind not in "uif" or min(shape, default=0) <= 0:
        raise BadFrameError(f"the .npy file holds {dtype} {shape}; save an array of integers or floats")
    if math.prod(sorted(shape)[-2:]) > MOST_PIXELS:
        raise TooLargeError(f"the array is {shape}, over the limit of 4096x4096 pixels; shrink or crop it")
    if len(data) - file.tell() < math.prod(shape) * dtype.itemsize:
        raise BadFrameError("the .npy file is truncated; save or copy it again")
    return np.frombuffer(data, dtype, math.prod(shape), file.tell()).reshape(shape, order="F" if fortran_order else "C")


def encode_npy(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def encode_lossless(depth: Array) -> bytes:
    """uint16 as PNG, or float32 as deflated TIFF. Colours go as PNG too."""
    file = io.BytesIO()
    if depth.dtype.kind == "u":
        Image.fromarray(depth).save(file, "PNG", compress_level=1)
    else:
        Image.fromarray(depth).save(file, "TIFF", compression="tiff_adobe_deflate")
    return file.getvalue()
