"""Tables that hold one array for each column, so that a stage can work on all hands at once."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from handvox.numerics.arrays import Array


def objects(items: Sequence[object]) -> Array:
    """A column of Python objects."""
    return np.fromiter(items, object, len(items))


class Rows:
    """The base of a dataclass whose fields are arrays, or other tables, with the same number of rows.

    It is indexed as an array is, by a mask or by a list of rows.
    """

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Array | list[int]) -> Self:
        index = np.array(rows, int) if isinstance(rows, list) else rows
        return type(self)(*[column[index] for column in vars(self).values()])

    def __setitem__(self, rows: Array | list[int], other: Self) -> None:
        for column, values in zip(vars(self).values(), vars(other).values(), strict=True):
            column[rows] = values

    def keep(self, rows: list[int]) -> Self:
        """These rows. If they are all of them in order, the table itself and not a copy."""
        return self if rows == list(range(len(self))) else self[rows]

    def joined(self, other: Self) -> Self:
        if not len(self) or not len(other):
            return self if len(self) else other
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*[a.joined(b) if isinstance(a, Rows) else np.concatenate([a, b]) for a, b in pairs])
