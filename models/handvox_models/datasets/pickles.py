"""Reads the pickles that data sets come in, without running anything that they name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from handvox.errors import BadDataError
from handvox_models.datasets.base import reading


class Inert:
    """Stands for any object that is not a plain value or an array, and only remembers its state."""

    state: Any = None

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Type(Inert):
    """A dtype's state can describe memory that is not there, so only its code and byte order are used."""

    def __init__(self, code: Any = None, *_: object) -> None:
        self.code = code

    def resolved(self) -> np.dtype[Any]:
        dtype = np.dtype(str(self.code))
        if dtype.kind not in "biufSU":
            raise BadDataError(f"it holds an array of {dtype}, not of numbers")
        return dtype.newbyteorder(">") if self.state and self.state[1] == ">" else dtype


def _from_buffer(data: Any, dtype: _Type, shape: Any = (), order: Any = "C") -> Any:
    raw = data.encode("latin-1") if isinstance(data, str) else bytes(memoryview(data))
    return np.frombuffer(bytearray(raw), dtype.resolved()).reshape(shape, order=order)


class _Array(Inert):
    def __setstate__(self, state: Any) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.state = _from_buffer(data, dtype, shape, "F" if fortran else "C")


_BUILDERS = {
    "dtype": _Type,
    "_reconstruct": _Array,
    "_frombuffer": _from_buffer,
    "scalar": lambda dtype, data: _from_buffer(data, dtype).item(),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in the old protocols
            return lambda text, _: text.encode("latin-1")
        return _BUILDERS.get(name, Inert) if module.partition(".")[0] == "numpy" else Inert


def _unwrapped(value: Any) -> Any:
    if isinstance(value, _Array):
        return value.state
    if isinstance(value, Inert):
        return _unwrapped(value.state)
    if isinstance(value, dict):
        return {key: _unwrapped(item) for key, item in value.items()}
    return [_unwrapped(item) for item in value] if isinstance(value, list | tuple) else value


def load_pickle(path: Path) -> Any:
    """Plain values and arrays. Any other object becomes its state, which is usually a dict."""
    with reading(path), path.open("rb") as file:
        try:
            return _unwrapped(_Unpickler(file, encoding="latin-1").load())
        except (pickle.UnpicklingError, AttributeError, RecursionError, MemoryError, OverflowError) as error:
            raise BadDataError(f"it is not a readable pickle ({error})") from None
