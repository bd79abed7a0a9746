"""NumPy's files. Nothing is unpickled, and sizes are checked from the header."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from handvox.errors import BadFrameError, TooLargeError
from handvox.frames.limits import MOST_BYTES, MOST_PIXELS, check_bytes
from handvox.numerics.arrays import Array

NPY, ZIP = npy.MAGIC_PREFIX, b"PK\x03\x04"


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether it is stored column by column, and the type."""
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise BadFrameError("the .npy file's header is corrupt; save it again") from error
    if dtype.kind not in "uif" or min(shape, default=1) <= 0:
        raise BadFrameError(f"the .npy file holds {dtype} {shape}; save an array of integers or floats")
    return shape, fortran_order, dtype


def decode_npy(data: bytes) -> Array:
    file = io.BytesIO(data)
    shape, fortran_order, dtype = npy_header(file)
    if math.prod(sorted(shape)[-2:]) > MOST_PIXELS:
        raise TooLargeError(f"the array is {shape}, over the limit of 4096x4096 pixels; shrink or crop it")
    if len(data) - file.tell() < math.prod(shape) * dtype.itemsize:
        raise BadFrameError("the .npy file is truncated; save or copy it again")
    return np.frombuffer(data, dtype, math.prod(shape), file.tell()).reshape(shape, order="F" if fortran_order else "C")


def encode_npy(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def npz_arrays(source: bytes | Path, most_bytes: int = MOST_BYTES) -> dict[str, Callable[[], Array]]:
    """A function that loads each array of a .npz file."""

    def opened() -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)

    def load(member: zipfile.ZipInfo) -> Array:
        check_bytes(member.file_size, most_bytes)
        try:
            with opened() as archive:
                return decode_npy(archive.read(member))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BadFrameError("the .npz file is truncated or corrupt; save or copy it again") from error

    try:
        with opened() as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise BadFrameError("the .npz or ZIP file is truncated or corrupt; save or copy it again") from error
    if any(member.filename.endswith(".depth") for member in members):
        raise BadFrameError('Record3D\'s .r3d files are not read; in the app, export "EXR + JPG sequence"')
    if not (arrays := {m.filename[:-4]: partial(load, m) for m in members if m.filename.endswith(".npy")}):
        raise BadFrameError("this ZIP file holds no NumPy arrays; unpack it or, for a torch tensor, save it as .npy")
    return dict(arrays)


def depth_in_npz(source: bytes | Path, most_bytes: int = MOST_BYTES) -> Array:
    """Its only array, or the one whose name says depth."""
    arrays = npz_arrays(source, most_bytes)
    named = [name for name in arrays if name.lower() in ("depth", "depths")] or [
        n for n in arrays if "depth" in n.lower()
    ]
    if len(chosen := named or [*arrays]) != 1:
        raise BadFrameError(f"the .npz file has the arrays {', '.join(arrays):.120}; name the one to read `depth`")
    return arrays[chosen[0]]()
