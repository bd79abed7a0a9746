"""Gathers a run's hands into arrays over time, for the formats that can be written only at the end."""

from typing import Any, BinaryIO

import numpy as np

from handvox.numerics.arrays import Array
from handvox.options import Side
from handvox.result import Hand
from handvox.writers.columns import Column

_ABSENT: dict[str, Any] = {"f": np.nan, "i": -1, "u": 0, "b": False, "U": ""}


def absent(dtype: Any) -> Any:
    """What stands in an array for a value that is not there."""
    return _ABSENT[np.dtype(dtype).kind]


class Timeline:
    """Each hand is in a slot, which has one side. A tracked hand keeps its slot, and a free slot is used again.

    The hands wait in the file `spool`, so that an endless stream does not fill the memory.
    """

    def __init__(self, columns: list[Column], spool: BinaryIO) -> None:
        self.sides: list[Side] = []  # of each slot
        self._ids: list[int | None] = []  # of the last hand in each slot
        self._columns, self._spool, self._frames = [c for c in columns if c.dtype != "U"], spool, 0
        own = [(column.name, column.dtype, column.shape) for column in self._columns]
        self._record = np.dtype([("frame", "<i8"), ("slot", "<i8"), *own])

    def add(self, hands: list[Hand]) -> None:
        """The next frame's."""
        records = np.empty(len(hands), self._record)
        records["frame"], records["slot"] = self._frames, self._slots(hands)
        for column in self._columns:
            for row, value in enumerate(map(column.of, hands)):
                records[column.name][row] = absent(column.dtype) if value is None else value
        self._frames += 1
        self._spool.write(records.tobytes())

    def _slots(self, hands: list[Hand]) -> list[int]:
        last = list(zip(self.sides, self._ids, strict=True))
        slots = [
            last.index(key) if hand.id is not None and (key := (hand.side, hand.id)) in last else -1 for hand in hands
        ]
        for row, hand in enumerate(hands):
            if slots[row] < 0:
                free = (slot for slot, side in enumerate(self.sides) if side == hand.side and slot not in slots)
                slots[row] = next(free, len(self.sides))
            if slots[row] == len(self.sides):
                self.sides.append(hand.side)
                self._ids.append(None)
            self._ids[slots[row]] = hand.id
        return slots

    def records(self) -> Array:
        """One for each hand in each frame: its `frame`, its `slot`, and its columns by name."""
        self._spool.flush()
        return np.memmap(self._spool, self._record, "r") if self._spool.tell() else np.empty(0, self._record)
