"""A file's bytes, or raw pixels, to a depth array. Sizes are checked from the header, before decoding."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, UnidentifiedImageError

from handvox.errors import BadFrameError, HandvoxError, TooLargeError
from handvox.frames.array_files import NPY, ZIP, decode_npy, depth_in_npz
from handvox.frames.limits import MOST_BYTES, NOT_DEPTH, check_bytes, check_size
from handvox.numerics.arrays import Array
from handvox.options import check_choice

RawType = Literal["uint16", "float32"]
PNG, TIFFS, EXR = b"\x89PNG\r\n\x1a\n", (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), b"\x76\x2f\x31\x01"
_OTHER_PICTURES = (b"\xff\xd8\xff", b"GIF8", b"RIFF", b"BM")
_SAVE_AS = "save the depth as a 16-bit PNG or a .npy file"
_NOT_READ = {
    b"MATLAB": f"MATLAB files are not read; {_SAVE_AS}, as with imwrite(uint16(depth), 'depth.png')",
    b"\x89HDF": f"HDF5 files are not read; {_SAVE_AS}",
    b"\x1f\x8b\x08": "the file is compressed with gzip; unpack it",
    b"ply": "a PLY file holds points, not a frame; give the depth image that it was made from",
    b"# .PCD": "a PCD file holds points, not a frame; give the depth image that it was made from",
    b"\x80\x04\x95": f"pickles are not read; {_SAVE_AS}",
    b"NI10": f"OpenNI's .oni files are not read; {_SAVE_AS}",
    b"%YAML": f"OpenCV's YAML matrices are not read as frames; {_SAVE_AS}",
    b"bvx": 'Record3D\'s .depth files are not read; in the app, export "EXR + JPG sequence"',
    b"version https://git-lfs": "the file is only a Git LFS pointer; run git lfs pull",
    EXR: f"EXR is read from files only, not over the network; {_SAVE_AS}",
}

# Frames have a lower limit of their own, and a damaged TIFF a refusal, each with a better message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
logging.getLogger("tifffile").disabled = True


def decode_depth(data: bytes, width: int | None = None, height: int | None = None, dtype: str = "uint16") -> Array:
    """Decode PNG, TIFF, PGM, .npy or .npz; or, given a size that the byte count matches, little-endian pixels."""
    check_bytes(len(data))
    check_choice("dtype", dtype, RawType)
    if not data:
        raise BadFrameError("the frame is empty; send a depth file's bytes")
    no_format = "the frame is not a PNG, TIFF, PGM, .npy or .npz file; for raw pixels, give width and height"
    if width is not None and height is not None and not data.startswith((PNG, NPY)):
        check_size(width, height)
        expected = width * height * np.dtype(dtype).itemsize
        if len(data) == expected:
            return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).reshape(height, width)
        if len(data) == 3 * width * height:
            raise BadFrameError(f"the frame has 3 bytes a pixel, like a colour picture: {NOT_DEPTH}")
        no_format = (
            f"a raw {width}x{height} {dtype} frame has {expected} bytes, not {len(data)}; check width, height and dtype"
        )
    if data.startswith((NPY, ZIP)):
        return decode_npy(data) if data.startswith(NPY) else depth_in_npz(data)
    if data.startswith(TIFFS):
        with tiff_pages(io.BytesIO(data)) as pages:
            if len(pages) > 1:
                raise BadFrameError("the file holds several pictures; send each frame in a file of its own")
            return decode_tiff_page(pages[0])
    try:
        return _decode_picture(data)
    except HandvoxError:
        raise
    except Image.DecompressionBombError:
        raise TooLargeError("the frame is over the limit of 4096x4096 pixels; shrink or crop it") from None
    except (OSError, ValueError, SyntaxError, TypeError, EOFError, RuntimeError) as error:
        if not isinstance(error, UnidentifiedImageError) or data.startswith(PNG):
            raise BadFrameError("the file is truncated or corrupt; save or copy it again") from error
        if data.startswith(_OTHER_PICTURES) or data[4:8] == b"ftyp":
            raise BadFrameError(f"the frame is an 8-bit picture or a video: {NOT_DEPTH}") from None
        raise BadFrameError(
            next((why for start, why in _NOT_READ.items() if data.startswith(start)), no_format)
        ) from None


def _decode_picture(data: bytes) -> Array:
    with Image.open(io.BytesIO(data), formats=("PNG", "PPM")) as picture:
        check_size(*picture.size)
        if picture.format == "PNG" and data[24] == 16 and not picture.mode.startswith("I"):
            from imagecodecs import png_decode  # Pillow would keep only 8 bits of each channel

            return np.asarray(png_decode(data))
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


@contextmanager
def tiff_pages(file: Path | io.BytesIO) -> Iterator[Any]:
    from tifffile import TiffFile

    try:
        with TiffFile(file) as tiff:
            yield tiff.pages
    except (HandvoxError, OSError):
        raise
    except Exception as error:  # each codec has errors of its own
        raise BadFrameError("the TIFF file is truncated or corrupt; save or copy it again") from error


def decode_tiff_page(page: Any) -> Array:
    check_size(page.imagewidth, page.imagelength)
    check_bytes(max(page.nbytes, page.tilewidth * page.tilelength * page.samplesperpixel), 2 * MOST_BYTES)
    return np.asarray(
        np.moveaxis(page.asarray(maxworkers=1), 0, -1) if page.axes == "SYX" else page.asarray(maxworkers=1)
    )


def encode_lossless(depth: Array) -> bytes:
    """uint16 as PNG, or float32 as deflated TIFF. Colours go as PNG too."""
    file = io.BytesIO()
    if depth.dtype.kind == "u":
        Image.fromarray(depth).save(file, "PNG", compress_level=1)
    else:
        Image.fromarray(depth).save(file, "TIFF", compression="tiff_adobe_deflate")
    return file.getvalue()
