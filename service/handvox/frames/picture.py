"""Colour pictures, from files and arrays to RGB bytes."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from handvox.errors import BadFrameError, HandvoxError, TooLargeError, needs_extra
from handvox.frames.limits import MOST_PICTURE_PIXELS, NOT_A_PICTURE, check_bytes
from handvox.numerics.arrays import Array

_TOO_LARGE = "the picture is over the limit of 64 million pixels; shrink or crop it"
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1")
_BEHIND = 128  # the grey that shows through where a picture is transparent


def as_rgb(value: Array) -> Array:
    """Bytes (H, W, 3), from those of a grey or colour picture, with or without alpha."""
    pixels = np.asarray(value)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or not pixels.size:
        raise BadFrameError(f"the frame is {pixels.dtype} {pixels.shape}, and {NOT_A_PICTURE}")
    if pixels.shape[0] * pixels.shape[1] > MOST_PICTURE_PIXELS:
        raise TooLargeError(_TOO_LARGE)
    if pixels.shape[2] == 3:
        return pixels
    return _flattened(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def _flattened(picture: Image.Image) -> Array:
    if picture.has_transparency_data:
        layer, picture = picture.convert("RGBA"), Image.new("RGB", picture.size, (_BEHIND,) * 3)
        picture.paste(layer, mask=layer)
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def _formats(data: bytes) -> tuple[str, ...]:
    if data[4:12] not in _HEIC_BRANDS:
        return "JPEG", "PNG", "WEBP", "BMP", "TIFF"
    with needs_extra("recordings", "a HEIC picture"):
        from pi_heif import register_heif_opener
    register_heif_opener()
    return ("HEIF",)


def decode_picture(data: bytes, width: int | None = None, height: int | None = None) -> Array:
    """A picture file, turned as its EXIF says; or, given a size that the byte count matches, raw RGB."""
    check_bytes(len(data))
    if width and height and len(data) == 3 * width * height:
        return np.frombuffer(data, np.uint8).reshape(height, width, 3)
    if width and height and len(data) in (2 * width * height, 4 * width * height):
        raise BadFrameError(f"the frame has {len(data) // (width * height)} bytes a pixel, not 3, and {NOT_A_PICTURE}")
    try:
        with Image.open(io.BytesIO(data), formats=_formats(data)) as picture:
            if picture.width * picture.height > MOST_PICTURE_PIXELS:
                raise TooLargeError(_TOO_LARGE)
            if picture.mode.startswith(("I", "F")):
                raise BadFrameError(f"the file has one 16-bit channel, and {NOT_A_PICTURE}")
            ImageOps.exif_transpose(picture, in_place=True)
            return _flattened(picture)
    except HandvoxError:
        raise
    except Image.DecompressionBombError:
        raise TooLargeError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise BadFrameError(
            "the frame is not a JPEG, PNG, WebP, BMP, TIFF or HEIC file; "
            "convert it or, for raw RGB bytes, give its width and height"
        ) from None
    except (OSError, ValueError, SyntaxError, TypeError, EOFError) as error:
        raise BadFrameError("the file is truncated or corrupt; save or copy it again") from error
