"""The GPU backends' common half: buffers, and a stream for each graph, ordered by events.

A call only queues work, and waits for nothing but the outputs that it fetches. So graphs of one call run side by
side, and while one thread waits for its registration, another's pose runs.
"""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from handvox.backends.base import Buffers
from handvox.backends.device import Device, Event
from handvox.backends.memory import Lease, OnDevice, Pool
from handvox.bundles.bundle import Bundle
from handvox.frames.pinhole import DepthImage
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import GPU_KINDS, VOXEL_SHAPES, VoxelKind, voxelize

BATCH_SIZES = (1, 4, 16)


@dataclass(frozen=True)
class Binding:
    """A graph at one batch size, with the flat float32 arrays that it always reads and writes."""

    graph: str
    shapes: Mapping[str, tuple[int, ...]]  # of inputs and outputs, batch included
    inputs: Mapping[str, Any]
    outputs: Mapping[str, Any]
    stream: Any


Compile = Callable[[Binding], Callable[[], None]]  # gives the function that queues one run on the binding's stream


class _Graph:
    """Its arrays are touched only on its own stream, by one thread at a time, so the stream's order protects them."""

    def __init__(self, name: str, names: Mapping[str, Any], device: Device, compile_graph: Compile) -> None:
        self.stream, self.lock = device.stream(), threading.Lock()
        self.shapes = {key: tuple(shape) for key, shape in (names["inputs"] | names["outputs"]).items()}
        self.sizes = {key: math.prod(shape) for key, shape in self.shapes.items()}
        self.inputs, self.outputs = (
            {key: device.allocate(BATCH_SIZES[-1] * self.sizes[key], np.float32, False) for key in names[side]}
            for side in ("inputs", "outputs")
        )
        self.launches = {}
        for batch in BATCH_SIZES:
            inputs, outputs = (
                {key: a[: batch * self.sizes[key]] for key, a in side.items()} for side in (self.inputs, self.outputs)
            )
            shapes = {key: (batch, *shape) for key, shape in self.shapes.items()}
            self.launches[batch] = compile_graph(Binding(name, shapes, inputs, outputs, self.stream))


class StreamedBackend:
    """Safe to call from many threads at once."""

    precision, batch_size = "fp16", BATCH_SIZES[-1]

    def __init__(self, name: str, bundle: Bundle, device: Device, compile_graph: Compile) -> None:
        self.name, self.device, self._gpu, self._pool = name, device.name, device, Pool(device)
        self._graphs = {
            key: _Graph(key, names, device, compile_graph) for key, names in bundle.manifest["graphs"].items()
        }
        self._voxel_stream = device.stream()
        self._frames: WeakKeyDictionary[DepthImage, Lease] = WeakKeyDictionary()

    def voxelize(self, images: Sequence[DepthImage], cubes: Sequence[Cube], kind: VoxelKind) -> list[Any]:
        if kind not in GPU_KINDS:
            return voxelize(images, cubes, kind)
        self._gpu.attach()
        size, stream = math.prod(VOXEL_SHAPES[kind]), self._voxel_stream
        out = self._pool.take(len(cubes) * size)
        used = [out]
        for index, (depth, cube) in enumerate(zip(images, cubes, strict=True)):
            frame = self._frames.get(depth)
            if frame is None:  # once, however many cubes look at it
                values = depth.values.ravel()
                frame = self._frames[depth] = self._pool.take(len(values), values.dtype)
                used.append(self._upload(frame.array, [values], stream))
            self._gpu.voxelize(depth, cube, kind, frame.array, out.array[index * size : (index + 1) * size], stream)
            used.append(frame)
        ready = self._finish(stream, used)
        return [OnDevice(out, index * size, ready) for index in range(len(cubes))]

    def run(self, graphs: Sequence[str], samples: Sequence[Buffers], fetch: Sequence[str] = ()) -> list[Buffers]:
        self._gpu.attach()
        answers, queued = list[dict[str, Any]](), []
        for first in range(0, len(samples), self.batch_size):
            batch = samples[first : first + self.batch_size]
            rows: list[dict[str, Any]] = [{} for _ in batch]
            answers += rows
            queued += [(self._graphs[name], rows, *self._queue(self._graphs[name], batch, fetch)) for name in graphs]
        for graph, rows, outputs, ready in queued:
            if outputs.keys() & fetch:
                ready.synchronize()
            for name, lease in outputs.items():
                fetched = np.array(lease.array).reshape(-1, *graph.shapes[name]) if name in fetch else None
                for index, row in enumerate(rows):
                    row[name] = OnDevice(lease, index * graph.sizes[name], ready) if fetched is None else fetched[index]
        return [*answers]

    def _queue(self, graph: _Graph, batch: Sequence[Buffers], fetch: Sequence[str]) -> tuple[dict[str, Lease], Event]:
        outputs = {
            name: self._pool.take(len(batch) * graph.sizes[name], pinned=name in fetch) for name in graph.outputs
        }
        used = list(outputs.values())
        resident = (sample[name] for sample in batch for name in graph.inputs if isinstance(sample[name], OnDevice))
        with graph.lock:
            for ready in {buffer.ready for buffer in resident}:
                ready.wait(graph.stream)
            for name, array in graph.inputs.items():
                used += self._gather(array, [sample[name] for sample in batch], graph.sizes[name], graph.stream)
            graph.launches[min(size for size in BATCH_SIZES if size >= len(batch))]()
            for name, lease in outputs.items():
                self._gpu.copy(lease.array, graph.outputs[name][: len(batch) * graph.sizes[name]], graph.stream)
            return outputs, self._finish(graph.stream, used)

    def _gather(self, target: Any, rows: Sequence[Any], size: int, stream: Any) -> list[Lease]:
        """Copy samples from wherever they are to consecutive places, in as few copies as their layout allows."""

        def source(item: tuple[int, Any]) -> tuple[Lease | None, int]:
            index, row = item
            return (row.lease, row.start - index * size) if isinstance(row, OnDevice) else (None, 0)

        used = []
        for (lease, offset), run in groupby(enumerate(rows), source):
            indices, parts = zip(*run, strict=True)
            start, end = indices[0] * size, (indices[-1] + 1) * size
            if lease:
                self._gpu.copy(target[start:end], lease.array[offset + start : offset + end], stream)
            used.append(lease or self._upload(target[start:end], [part.ravel() for part in parts], stream))
        return used

    def _upload(self, target: Any, parts: Sequence[Any], stream: Any) -> Lease:
        staging = self._pool.take(len(target), target.dtype, pinned=True)
        np.concatenate(parts, out=staging.array)
        self._gpu.copy(target, staging.array, stream)
        return staging

    def _finish(self, stream: Any, used: Sequence[Lease]) -> Event:
        event = self._gpu.record(stream)
        for lease in used:
            lease.events.append(event)
        return event
