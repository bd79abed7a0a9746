"""A line of JSON for each frame."""

from typing import BinaryIO

from handvox.result import Result
from handvox.wire.json import to_json
from handvox.writers import Writer

OPENINGS = b'{"source"', b'{"model":'


class Lines(Writer):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, result: Result) -> None:
        self._file.write(to_json(result) + b"\n")
        self._file.flush()
