"""The point cloud, at any density, from a graph that folds a fixed number of points a run."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from handvox.backends.base import Backend, Buffers
from handvox.hand.cloud import part_counts, skin_samples
from handvox.hand.layout import own_layout
from handvox.numerics.arrays import Array, Floats, Integers

POINTS_A_RUN = 1024


@lru_cache(maxsize=8)
def _templates(count: int) -> tuple[Floats, Integers, Array]:
    """The points at rest for each run (runs, POINTS_A_RUN, 3); which of their outputs to keep; and those parts."""
    layout = own_layout()
    wanted, a_run = part_counts(layout, count), part_counts(layout, POINTS_A_RUN)
    runs = int(np.ceil(wanted / a_run).max())
    samples = skin_samples(layout, tuple((a_run * runs).tolist()))
    by_part = np.split(np.arange(runs * POINTS_A_RUN), (a_run * runs).cumsum()[:-1])
    order = np.hstack([part.reshape(runs, -1) for part in by_part])
    kept = np.concatenate([part[:own] for part, own in zip(by_part, wanted, strict=True)])
    return samples.on(layout.vertices_m)[order], order.ravel().argsort()[kept], samples.parts[kept]


def folded_clouds(backend: Backend, features: Sequence[Buffers], counts: Sequence[int]) -> list[tuple[Floats, Array]]:
    """For each hand, so many points in its region's coordinates, and their parts; from its `code` and `joints`."""
    plans = [*map(_templates, counts)]
    inputs = [{**own, "template": template} for own, plan in zip(features, plans, strict=True) for template in plan[0]]
    runs = (outputs["cloud"] for outputs in backend.run(["cloud"], inputs, ["cloud"]))
    return [(np.concatenate([next(runs) for _ in templates])[kept], parts) for templates, kept, parts in plans]
