"""Recent samples, kept on the training device and drawn again while the renderers are behind."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from handvox_models.training.losses import Batch

MOST_USES = 6  # of a sample, on average


def replayed(batches: Iterator[Batch], device: torch.device, memory_bytes: int) -> Iterator[Batch]:
    """Random batches of the newest samples that fit in `memory_bytes`. `batches` is endless, and all of one size."""
    first = next(batches)
    size = len(next(iter(first.values())))
    slots = max(memory_bytes // sum(value.nbytes for value in first.values()), 1)
    kept = {name: value.new_empty((slots * size, *value.shape[1:]), device=device) for name, value in first.items()}
    arrived = drawn = 0
    with ThreadPoolExecutor(1) as waiting:
        pending = waiting.submit(lambda: first)
        while True:
            if pending.done() or drawn >= MOST_USES * arrived:
                start = arrived % slots * size
                for name, value in pending.result().items():
                    kept[name][start : start + size].copy_(value, non_blocking=True)
                arrived, pending = arrived + 1, waiting.submit(batches.__next__)
            rows = torch.randint(min(arrived, slots) * size, (size,), device=device)
            drawn += 1
            yield {name: value[rows] for name, value in kept.items()}
