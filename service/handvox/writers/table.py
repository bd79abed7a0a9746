"""CSV, with a row for each hand in each frame. A frame without hands has one row, whose hand's cells are empty."""

import codecs
import csv
from dataclasses import replace
from itertools import count, product
from typing import Any, BinaryIO

import numpy as np

from handvox.hand.topology import Topology
from handvox.options import Options
from handvox.result import Hand, Result
from handvox.writers import Writer
from handvox.writers.columns import Column, frame_columns, hand_columns

OPENING = b'"source","model","space",'
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _headings(column: Column) -> list[str]:
    axes = [column.labels] if column.labels else []
    axes += [tuple("xyzw"[:length]) for length in column.shape[len(axes) :]]
    return ["_".join((column.name, *parts)) for parts in product(*axes)]


def _cells(column: Column, owner: Any) -> list[Any]:
    value = column.of(owner)
    if value is None:
        return [None] * int(np.prod(column.shape))
    if isinstance(value, str):  # a spreadsheet would run a file's name that looks like a formula
        return ["'" + value if value.lstrip(" ").startswith(_FORMULA_SIGNS) else value]
    return list(np.asarray(value, int if column.dtype == "?" else column.dtype).flat)


class Table(Writer):
    def __init__(self, file: BinaryIO, options: Options, topology: Topology) -> None:
        self._file, self._numbers = file, count()
        columns = hand_columns(replace(options, mesh=False), topology)  # a viewer may have asked for the mesh
        self._of_frame, self._of_hand = frame_columns(), sorted(columns, key=lambda column: bool(column.shape))
        self._rows = csv.writer(codecs.getwriter("utf-8")(file, "replace"), quoting=csv.QUOTE_STRINGS)
        self._rows.writerow(heading for column in self._of_frame + self._of_hand for heading in _headings(column))

    def write(self, result: Result) -> None:
        number = next(self._numbers)
        result = result if result.frame is not None else replace(result, frame=number)
        shared = [cell for column in self._of_frame for cell in _cells(column, result)]
        hands: list[Hand | None] = [*result.hands] or [None]
        for hand in hands:
            self._rows.writerow(shared + [cell for column in self._of_hand for cell in _cells(column, hand)])
        self._file.flush()
