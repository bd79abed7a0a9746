"""A result's fields as flat, named columns, which the table and the arrays share."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, get_args, get_origin

from handvox.hand.topology import Topology
from handvox.options import Options
from handvox.result import Hand, Result
from handvox.wire.schema import nested_type

_SCALAR_TYPES = {bool: "?", int: "<i8", float: "<f8"}


@dataclass(frozen=True)
class Column:
    path: tuple[str, ...]  # of fields, such as ("gestures", "pinching")
    dtype: str  # NumPy's; "U" is text
    shape: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()  # the joints along its first axis, if it has such an axis

    @property
    def name(self) -> str:
        return "_".join(self.path)

    def of(self, value: Any) -> Any:
        """Its value in a result or a hand, or None."""
        for name in self.path:
            if isinstance(value, dict):
                value = [getattr(value[label], name) for label in self.labels]
            elif value is not None:
                value = getattr(value, name)
        return value


def _columns(kind: Any, path: tuple[str, ...], labels: tuple[str, ...] = (), rows: int = 0) -> Iterator[Column]:
    """Of the field at the end of `path`, which `kind` holds. An array of any length has `rows`."""
    (field,) = (field for field in fields(kind) if field.name == path[-1])
    types = (field.type, *get_args(field.type))
    if inner := nested_type(field):
        by_joint = dict in map(get_origin, types)
        for own in fields(inner):
            for column in _columns(inner, (*path, own.name), labels, rows):
                yield Column(column.path, column.dtype, (rows,), labels) if by_joint else column
    elif shape := field.metadata.get("shape"):
        sized = tuple(rows if length < 0 else length for length in shape)
        yield Column(path, field.metadata["dtype"], sized, labels if shape[0] < 0 else ())
    else:
        yield Column(path, next((dtype for scalar, dtype in _SCALAR_TYPES.items() if scalar in types), "U"))


def frame_columns() -> list[Column]:
    return [column for field in fields(Result) if field.name != "hands" for column in _columns(Result, (field.name,))]


def hand_columns(options: Options, topology: Topology) -> list[Column]:
    """They depend on what was asked, not on what is found, so a run without hands has them all."""
    names, parents = topology.joint_names, topology.joint_parents
    bending = [name for joint, name in enumerate(names) if parents[joint] >= 0 and joint in parents]
    labels = {"openxr": topology.openxr_names, "angles": bending, "vertices": [], "cloud": []}
    rows = {"vertices": len(topology.right.vertices), "cloud": options.cloud_points}
    columns: list[Column] = []
    for name in (field.name for field in fields(Hand)):
        if getattr(options, "mesh" if name == "vertices" else name, True) is not False:
            own = tuple(labels.get(name, names))
            columns += _columns(Hand, (name,), own, rows.get(name, len(own)))
    return columns
