import contextlib
import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from handvox import Frame
from handvox.errors import BadFrameError, HandvoxError, TooLargeError
from handvox.frames.array_files import encode_npy
from handvox.frames.decode import decode_depth
from support import encoded


def written(write, *arrays, **options):
    write(file := io.BytesIO(), *arrays, **options)
    return file.getvalue()


VALUES = np.random.default_rng(0).integers(300, 4000, (12, 16), dtype=np.uint16)
FILES = {
    "png": encoded(VALUES),
    "tiff": encoded(VALUES, "TIFF"),
    "deflated tiff": encoded(VALUES, "TIFF", compression="tiff_adobe_deflate"),
    "big-endian tiff": encoded(VALUES.astype(">u2"), "TIFF"),
    "float tiff": encoded(VALUES.astype("f4"), "TIFF"),
    "pgm": encoded(VALUES, "PPM"),
    "12-bit pgm": b"P5\n# a comment\n16 12\n4095\n" + VALUES.astype(">u2").tobytes(),
    "text pgm": b"P2\r\n16 12\r\n4095\r\n" + " ".join(map(str, VALUES.ravel())).encode() + b"\r\n",
    "big-endian deflated float tiff": written(tifffile.imwrite, VALUES.astype(">f4"), compression="zlib"),
    "tiled double tiff": written(tifffile.imwrite, VALUES.astype("f8"), compression="lzw", tile=(16, 16)),
    "tiff of equal planes": written(
        tifffile.imwrite, np.stack([VALUES] * 3), photometric="rgb", planarconfig="separate"
    ),
    "png of equal channels": imagecodecs.png_encode(np.dstack([VALUES] * 3)),
    "npz": written(np.savez_compressed, rgb=np.zeros((12, 16, 3), "u1"), depth_mm=VALUES),
    "npy": encode_npy(VALUES),
    "fortran npy": encode_npy(np.asfortranarray(VALUES.astype(">f8"))),
    "npy with a channel": encode_npy(VALUES[..., None].astype("i4")),
}


def png_header(width, height):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, 0, 0, 0, 0), b"IDAT"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<u2", "fortran_order": False, "shape": shape})
    return file.getvalue()


def pickled():
    file = io.BytesIO()
    np.save(file, np.array([{}], object))
    return file.getvalue()


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("size", [(), (16, 12)])
def test_each_format_gives_the_stored_values(kind, size):
    np.testing.assert_array_equal(Frame(decode_depth(FILES[kind], *size)).depth, VALUES)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_raw_pixels(dtype):
    np.testing.assert_array_equal(decode_depth(VALUES.astype(dtype).tobytes(), 16, 12, dtype), VALUES)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((b"",), BadFrameError, "empty"),
        ((encoded(VALUES.astype("u1")),), BadFrameError, "no metric depth"),
        ((encoded(np.zeros((4, 4, 3), "u1")),), BadFrameError, "no metric depth"),
        ((encoded(VALUES.astype("u1"), "JPEG"),), BadFrameError, "no metric depth"),
        ((encode_npy(VALUES.astype("u1")),), BadFrameError, "no metric depth"),
        ((encode_npy(np.zeros((5, 4, 6))),), BadFrameError, "shape"),
        ((FILES["png"][:-40],), BadFrameError, "truncated"),
        ((FILES["png"][:99] + b"?" + FILES["png"][100:],), BadFrameError, "corrupt"),
        ((FILES["pgm"][:-2],), BadFrameError, "truncated"),
        ((FILES["npy"][:-2],), BadFrameError, "truncated"),
        ((imagecodecs.png_encode(np.dstack([VALUES, VALUES, VALUES + 1])),), BadFrameError, "like a colour picture"),
        ((written(np.savez, a=VALUES, b=VALUES),), BadFrameError, "arrays a, b"),
        ((b"MATLAB 5.0 MAT-file",), BadFrameError, "MATLAB"),
        ((b"\x89HDF\r\n",), BadFrameError, "HDF5"),
        ((pickled(),), BadFrameError, "object"),
        ((VALUES.tobytes(),), BadFrameError, "give width and height"),
        ((VALUES.tobytes(), 16, 11), BadFrameError, "352 bytes, not 384"),
        ((png_header(4097, 4096),), TooLargeError, "4096x4096"),
        ((png_header(60000, 60000),), TooLargeError, "4096x4096"),
        ((npy_header((10**6, 10**6)),), TooLargeError, "4096x4096"),
        ((b"12", 10**5, 10**5), TooLargeError, "4096x4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(arguments, error, words):
    with pytest.raises(error, match=words):
        Frame(decode_depth(*arguments))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FILES)
@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 255)), max_size=4), st.integers(8, 600))
def test_a_damaged_file_is_a_frame_or_a_refusal(kind, edits, length):
    data = bytearray(FILES[kind])
    for place, value in edits:
        data[place] = value
    with contextlib.suppress(HandvoxError):
        assert Frame(decode_depth(bytes(data[:length]))).depth.ndim == 2
