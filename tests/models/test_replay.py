import threading
from itertools import count, islice

import pytest
import torch

from handvox.errors import BadDataError
from handvox_models.training.replay import MOST_USES, replayed

CPU, BATCH_BYTES = torch.device("cpu"), 4 * (8 + 3 * 4)


def numbered(batch):
    numbers = torch.arange(4) + 4 * batch
    return {"number": numbers, "label": numbers[:, None].expand(4, 3) / 2}


def test_only_the_newest_samples_are_drawn_and_each_keeps_its_label():
    newest = 0
    for batch in islice(replayed(map(numbered, count()), CPU, 3 * BATCH_BYTES), 200):
        newest = max(newest, *batch["number"].tolist())
        assert (batch["label"] == batch["number"][:, None] / 2).all()
        assert batch["number"].min() > newest - 3 * 4
    assert newest >= 4 * (200 // MOST_USES - 3)


def test_a_slow_renderer_is_waited_for_only_when_its_samples_are_used_up():
    released = threading.Event()

    def slow():
        yield numbered(0)
        released.wait()
        raise BadDataError("a broken frame")

    batches = replayed(slow(), CPU, 3 * BATCH_BYTES)
    assert all(batch["number"].max() < 4 for batch in islice(batches, MOST_USES))
    released.set()
    with pytest.raises(BadDataError, match="a broken frame"):
        next(batches)
