"""NPZ, with an array for each field: (frames,) for a frame's, and (frames, slots, ...) for a hand's."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from handvox.frames.sources.folders import RESULTS_COMMENT
from handvox.hand.topology import Topology
from handvox.numerics.arrays import Array
from handvox.options import Options
from handvox.result import Result
from handvox.writers import Writer
from handvox.writers.columns import frame_columns, hand_columns
from handvox.writers.timeline import Timeline, absent

_BLOCK_BYTES = 2**24


class Arrays(Writer):
    def __init__(self, file: BinaryIO, options: Options, topology: Topology, spool: BinaryIO) -> None:
        self._file, self._of_frame, self._of_hand = file, frame_columns(), hand_columns(options, topology)
        self._timeline, self._frames = Timeline(self._of_hand, spool), list[list[Any]]()
        self._fixed: dict[str, Any] = {"joint_names": topology.joint_names, "joint_parents": topology.joint_parents}
        for column in self._of_hand:
            if column.labels and len(column.path) > 1:
                self._fixed[f"{column.path[0]}_names"] = column.labels
        if options.mesh:
            self._fixed |= {"faces_right": topology.right.faces, "faces_left": topology.left.faces}

    def write(self, result: Result) -> None:
        result = result if result.frame is not None else replace(result, frame=len(self._frames))
        self._frames.append([column.of(result) for column in self._of_frame])
        self._timeline.add(result.hands)

    def finish(self) -> None:
        records, sides = self._timeline.records(), [*map(str, self._timeline.sides)] or [""]
        found = np.zeros((len(self._frames), len(sides)), bool)
        found[records["frame"], records["slot"]] = True
        whole: dict[str, Any] = self._fixed | {"found": found, "side": sides}
        for index, column in enumerate(self._of_frame):
            values = [absent(column.dtype) if frame[index] is None else frame[index] for frame in self._frames]
            whole[column.name] = np.array(values, column.dtype)
        # np.savez takes whole arrays, and a long run's meshes may not fit in memory.
        with zipfile.ZipFile(self._file, "w") as archive:
            archive.comment = RESULTS_COMMENT
            for name, array in whole.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
            for column in (column for column in self._of_hand if column.name not in whole):
                header = {
                    "descr": np.dtype(column.dtype).str,
                    "fortran_order": False,
                    "shape": found.shape + column.shape,
                }
                with archive.open(f"{column.name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    member.writelines(_blocks(records[column.name], records["slot"], found))


def _blocks(values: Array, slots: Array, found: Array) -> Iterator[bytes]:
    """The hands' `values` in their places among the gaps, some frames at a time."""
    frames, first = 1 + _BLOCK_BYTES // (found.shape[1] * values[:1].nbytes or 2**20), 0
    for start in range(0, len(found), frames):
        own = found[start : start + frames]
        rows = np.nonzero(own)[0]
        block = np.full(own.shape + values.shape[1:], absent(values.dtype), values.dtype)
        block[rows, slots[first : first + len(rows)]] = values[first : first + len(rows)]
        first += len(rows)
        yield block.tobytes()
