"""The point cloud paper's two ablations, from short and equal runs of its plain form."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.random import Generator

from handvox.color.cloud import folded_cloud
from handvox.color.search import look_at
from handvox.pipeline.steps import Steps, run
from handvox_models.datasets.pictures import Photo
from handvox_models.evaluation.measure import aligned_mm, mean_mm
from handvox_models.evaluation.pictures import CLOUD_POINTS, cloud_distances
from handvox_models.evaluation.short_runs import markdown, short_run
from handvox_models.evaluation.synthetic import held_out_photos
from handvox_models.training.color_losses import color_loss
from handvox_models.training.color_samples import color_samples
from handvox_models.training.models import COLOR, PLAIN_COLOR
from handvox_models.training.plan import with_imagenet
from handvox_models.training.samples import Feed, Sample

_METHOD = replace(PLAIN_COLOR, crop_px=64, turned=True)  # so that two cores can teach it a pose
_TEMPLATES = {"grid": "2D grid", "hand": "3D hand", "parts": "Six local parts"}
_MOST_RENDERED = 30_000  # half a gigabyte; a longer run sees each again


def _errors(photo: Photo) -> Steps[tuple[float, ...]]:
    """MPJPE, aligned error, Chamfer and Earth Mover's. As in the paper, the truth gives the hand's place and scale."""
    (hand,) = photo.hands
    seen = yield from look_at(photo.pixels, _METHOD, hand.joints, hand.is_right)
    points, _ = yield from folded_cloud(seen.buffers, CLOUD_POINTS)
    joints_m, truth_m = hand.from_picture(seen.pose.joints_m), hand.truth.joints_m
    clouds = cloud_distances(hand.from_picture(seen.pose.cube.to_camera(points)), hand.cloud(CLOUD_POINTS)[0])
    return mean_mm(joints_m - joints_m[0], truth_m - truth_m[0]), aligned_mm(joints_m, truth_m), *clouds


class _Runs:
    def __init__(self, samples: int, frames: int, folder: Path) -> None:
        self._samples, self._folder = samples, folder
        self._photos = list(map(held_out_photos(frames).read, range(frames)))

    @cached_property
    def _rendered(self) -> list[Sample]:
        """Once for all runs, since it takes longer than a run does."""
        samples = color_samples(np.random.default_rng(0), Feed(_METHOD, first_looks=False))
        return list(islice(samples, min(self._samples, _MOST_RENDERED)))

    def _shuffled(self, rng: Generator, feed: Feed) -> Iterator[Sample]:
        while True:
            yield from (self._rendered[index] for index in rng.permutation(len(self._rendered)))

    def errors(self, template: str, reconstruct: bool = True) -> list[float]:
        stage = replace(COLOR.stages["pose"], **COLOR.paper_recipe["pose"], samples=self._shuffled)
        stage = replace(stage, loss=partial(color_loss, two_phases=True, reconstruct=reconstruct))
        path = self._folder / f"{template if reconstruct else 'pose-alone'}-{self._samples}-upright" / "pose.pt"
        config = stage.config | {"template": template}
        backend = short_run(
            COLOR,
            stage,
            lambda: with_imagenet(COLOR, COLOR.untrained("pose", _METHOD, config)),
            {},
            self._samples,
            path,
            stage.batch_size,
            workers=0,
        )
        means: list[float] = np.mean([run(backend, _errors(photo)) for photo in self._photos], axis=0).tolist()
        return means


def color_tables(samples: int, frames: int, folder: Path) -> str:
    """As Markdown."""
    runs = _Runs(samples, frames, folder)
    errors = {name: runs.errors(name) for name in _TEMPLATES}
    poses = {"Without": runs.errors("parts", reconstruct=False), "With": errors["parts"]}
    rows = ([name, f"{each[0]:.1f}", f"{each[1]:.1f}"] for name, each in poses.items())
    clouds = ([title, f"{errors[name][2]:.0f}", f"{errors[name][3]:.1f}"] for name, title in _TEMPLATES.items())
    return "\n".join(
        [
            markdown("Table 2: reconstruction", ["Reconstruction", "MPJPE, mm", "Aligned, mm"], rows),
            markdown("Table 3: templates", ["Template", "Chamfer, mm²", "Earth Mover's, mm"], clouds),
        ]
    )
