"""The point cloud paper's two ablations, from short and equal runs of its plain form."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.random import Generator

from handvox.backends.base import Backend
from handvox.frames.view import View
from handvox.modalities.color_cloud import folded_clouds
from handvox.pipeline.batch import Job
from handvox_models.datasets.pictures import Photo
from handvox_models.evaluation.measure import aligned_mm, mean_mm
from handvox_models.evaluation.pictures import CLOUD_POINTS, cloud_distances
from handvox_models.evaluation.short_runs import markdown, short_run
from handvox_models.evaluation.synthetic import held_out_photos
from handvox_models.stages import batch_of, from_picture_space, read_hand, to_picture_space
from handvox_models.training.carry_over import with_imagenet
from handvox_models.training.color_losses import color_loss
from handvox_models.training.color_samples import color_samples
from handvox_models.training.models import COLOR, PLAIN_COLOR
from handvox_models.training.samples import Feed, Sample

_PIPELINE = PLAIN_COLOR.changed(pose={"crop_px": 64, "upright": True})  # so that two cores can teach it a pose
_TEMPLATES = {"grid": "2D grid", "hand": "3D hand", "parts": "Six local parts"}
_MOST_RENDERED = 30_000  # half a gigabyte; a longer run sees each again


def _errors(backend: Backend, photo: Photo) -> tuple[float, ...]:
    """MPJPE, aligned error, Chamfer and Earth Mover's. As in the paper, the truth gives the hand's place and scale."""
    (hand,), view = photo.hands, View.of_picture(photo.pixels)
    expected_m = from_picture_space(view, hand.joints, _PIPELINE.layout.size(hand.joints))
    poses = read_hand(batch_of(_PIPELINE, backend, Job(view)), expected_m, hand.is_right)
    ((points, _),) = folded_clouds(backend, poses.features.tolist(), [CLOUD_POINTS])
    joints_m, cloud_m = (
        hand.from_picture(to_picture_space(view, points_m, poses) + (0, 0, float(hand.joints[:, 2].mean())))
        for points_m in (poses.joints_m[0], poses.regions.cubes()[0].to_camera(points))
    )
    truth_m, clouds = hand.truth.joints_m, cloud_distances(cloud_m, hand.cloud(CLOUD_POINTS)[0])
    return mean_mm(joints_m - joints_m[0], truth_m - truth_m[0]), aligned_mm(joints_m, truth_m), *clouds


class _Runs:
    def __init__(self, samples: int, frames: int, folder: Path) -> None:
        self._samples, self._folder = samples, folder
        self._photos = list(map(held_out_photos(frames).read, range(frames)))

    @cached_property
    def _rendered(self) -> list[Sample]:
        """Once for all runs, since it takes longer than a run does."""
        samples = color_samples(np.random.default_rng(0), Feed(_PIPELINE, first_looks=False))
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
            lambda: with_imagenet(COLOR, "pose", COLOR.untrained("pose", _PIPELINE, config)),
            {},
            self._samples,
            path,
            stage.batch_size,
            workers=0,
        )
        means: list[float] = np.mean([_errors(backend, photo) for photo in self._photos], axis=0).tolist()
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
