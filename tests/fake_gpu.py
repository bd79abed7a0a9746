"""A GPU that does nothing until it must, and then runs its streams in a seeded, shuffled order.

A missing wait, or memory that is reused too early, changes the answer.
"""

import random
import threading
from collections import deque

import numpy as np

from handvox.frames.pinhole import DepthImage
from handvox.voxels.kinds import VOXELIZERS


class Stream(deque):
    __hash__, __eq__ = object.__hash__, object.__eq__

    def __int__(self):
        return id(self)


class Event:
    def __init__(self, gpu):
        self.gpu, self.done = gpu, False

    def wait(self, stream):
        stream.append(self)

    def query(self):
        return self.done

    def synchronize(self):
        self.gpu.work_until(self)


class FakeGpu:
    name = "Fake GPU"

    def __init__(self, seed=0):
        self.streams, self.rng, self.lock = [], random.Random(seed), threading.Lock()
        self.allocations, self.frame_uploads, self.fetched, self.ran, self.arrays = 0, 0, 0, [], {}

    def attach(self):
        pass

    def stream(self):
        self.streams.append(Stream())
        return self.streams[-1]

    def record(self, stream):
        event = Event(self)
        stream.append(lambda: setattr(event, "done", True))
        return event

    def allocate(self, size, dtype, pinned):
        self.allocations += 1
        array = np.full(size, 7, dtype)
        return array if pinned else array.view(DeviceArray)

    def copy(self, target, source, stream):
        assert (target.shape, target.dtype) == (source.shape, source.dtype)
        self.frame_uploads += source.dtype == np.uint16
        self.fetched += 0 if isinstance(target, DeviceArray) else len(target)
        stream.append(lambda: np.copyto(target, source))

    def voxelize(self, image, cube, kind, frame, out, stream):
        def work():
            values = np.asarray(frame).reshape(image.values.shape)
            values.flags.writeable = False
            depth = DepthImage(values, image.pinhole, image.unit_m, image.limit)
            out[:] = VOXELIZERS[kind](depth, cube).ravel()

        stream.append(work)

    def captured(self, queue_work, stream):
        """As in a CUDA graph, the work is recorded once, and what made it is not called again."""
        queue_work()
        recorded = [stream.popleft() for _ in range(len(stream))]
        return lambda: stream.extend(recorded)

    def address(self, array):
        self.arrays[id(array)] = array
        return id(array)

    def work_until(self, event):
        with self.lock:
            while not event.done:
                ready = [s for s in self.streams if s and (not isinstance(s[0], Event) or s[0].done)]
                assert ready, "deadlock"
                work = self.rng.choice(ready).popleft()
                if callable(work):
                    work()

    def compile(self, cpu, binding):
        return lambda: self.queue_graph(cpu, *vars(binding).values())

    def queue_graph(self, cpu, graph, shapes, inputs, outputs, stream):
        """Queue the work of running a graph on the CPU, row by row, between these arrays."""

        def work():
            self.ran.append((graph, stream))
            for row in range(next(iter(shapes.values()))[0]):
                sample = {name: np.asarray(array).reshape(shapes[name])[row] for name, array in inputs.items()}
                for name, value in cpu.run([graph], [sample])[0].items():
                    outputs[name][row * value.size : (row + 1) * value.size] = value.ravel()

        stream.append(work)


class DeviceArray(np.ndarray):
    pass
