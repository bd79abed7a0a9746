"""Device and pinned memory that is handed out again only when nothing in flight can touch it."""

import threading
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from handvox.backends.device import Device, Event

_Shelf = deque[tuple[Any, list[Event]]]


class Lease:
    """A flat array. Whoever queues work on it adds that work's event. Dropping the lease gives the memory back."""

    def __init__(self, block: Any, size: int, shelf: _Shelf) -> None:
        self.array, self.events = block[:size], list[Event]()
        self._block, self._shelf = block, shelf

    def __del__(self) -> None:
        self._shelf.append((self._block, self.events))


@dataclass(frozen=True, eq=False)
class OnDevice:
    """One sample's part of a lease, which holds its values once `ready` has happened."""

    lease: Lease
    start: int
    ready: Event


class Pool:
    def __init__(self, device: Device) -> None:
        self._device, self._taking = device, threading.Lock()
        self._shelves: dict[Any, _Shelf] = defaultdict(deque)

    def take(self, size: int, dtype: Any = np.float32, *, pinned: bool = False) -> Lease:
        capacity = 1 << (size - 1).bit_length()
        with self._taking:
            shelf = self._shelves[capacity, np.dtype(dtype), pinned]
            for _ in range(len(shelf)):
                block, events = shelf.popleft()
                if all(event.query() for event in events):
                    return Lease(block, size, shelf)
                shelf.append((block, events))
        return Lease(self._device.allocate(capacity, dtype, pinned), size, shelf)
