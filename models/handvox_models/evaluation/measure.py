"""One labelled frame through the pipeline, and its errors after each stage."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from handvox.errors import BadOptionError
from handvox.estimator import HandEstimator
from handvox.frames.view import View
from handvox.hand.layout import Layout
from handvox.numerics.arrays import Floats
from handvox.numerics.geometry import best_similarity
from handvox.options import Options, Registration
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.fit import fit_hands
from handvox.pipeline.mesh import estimate_shapes, register_shapes
from handvox.pipeline.poses import Poses
from handvox.pipeline.stages import find_hands
from handvox.voxels.occupancy import hand_occupancy
from handvox_models.datasets.base import Answer, Example, Truth
from handvox_models.stages import find_hand_at

Centre = Literal["detector", "box", "truth"]
_FOUND_M, _BOX_MARGIN_M = 0.08, 0.02


@dataclass(frozen=True, eq=False)
class Outcome:
    answer: Answer
    figures: dict[str, float]
    joint_errors_mm: Floats = field(default_factory=lambda: np.zeros(0))  # of the shared joints; none for a miss


def mean_mm(a: Floats, b: Floats) -> float:
    return float(np.linalg.norm(a - b, axis=1).mean() * 1000)


def aligned_mm(points_m: Floats, truth_m: Floats) -> float:
    """After the best rotation, shift and scale."""
    matrix, shift_m = best_similarity(points_m, truth_m)
    return mean_mm(points_m @ matrix.T + shift_m, truth_m)


def voxel_figures(logits: Floats, inside: Floats) -> dict[str, float]:
    """Equation 3, and the overlap."""
    entropy = np.logaddexp(0, np.where(inside, -logits, logits)).mean()
    guessed, truly = logits > 0, inside > 0
    return {
        "voxel_entropy": float(entropy),
        "occupancy_iou_%": 100 * int((truly & guessed).sum()) / max(int((truly | guessed).sum()), 1),
    }


def shared_joints(model: Layout, data: Layout) -> tuple[list[int], list[int]]:
    """The places, in each, of the joints that both name."""
    names = [name for name in data.joint_names if name in model.joint_names]
    if not names:
        raise BadOptionError("the model and the data set name no joint alike; fine-tune it with `handvox train --data`")
    return [model.joint_names.index(name) for name in names], [data.joint_names.index(name) for name in names]


@dataclass(frozen=True)
class Examiner:
    estimator: HandEstimator
    labels: Layout
    centre: Centre = "detector"
    registration: Registration = "gcn"

    def _box(self, example: Example) -> Floats:
        if example.box is not None:
            return example.box
        joints_m = example.hands[0].joints_m
        pixels, margin = (
            example.depth.pinhole.project(joints_m),
            _BOX_MARGIN_M * example.depth.pinhole.fx / joints_m[0, 2],
        )
        return np.array([pixels.min(0) - margin, pixels.max(0) + margin])

    def _find(self, example: Example) -> tuple[Batch, Poses]:
        """Given the box or the centre, the side is given too, and whatever is there is taken for the hand."""
        job = Job(replace(View.of_depth(example.depth), beside=example.beside))
        batch = self.estimator.batch([job])
        if self.centre == "detector":
            return batch, find_hands(batch)
        if not example.hands and (self.centre == "truth" or example.box is None):
            return batch, batch.no_poses()
        job.insist, job.side_hint = True, example.hands[0].is_right if example.hands else True  # as challenges show
        if self.centre == "truth":
            return batch, find_hand_at(batch, example.hands[0].joints_m.mean(0))
        job.box = self._box(example)
        return batch, find_hands(batch)

    def measure(self, example: Example, *, labelled: bool = True) -> Outcome:
        (batch, poses), truth = self._find(example), example.hands[0] if example.hands else None
        centres_m = np.array([hand.joints_m.mean(0) for hand in example.hands]).reshape(-1, 3)
        apart = np.linalg.norm(poses.centre_m[:, None] - centres_m, axis=2)
        figures: dict[str, float] = {}
        if labelled and self.centre == "detector":
            figures["extra_%"] = 100.0 * any(row.min(initial=np.inf) > _FOUND_M for row in apart)
            near = [(row[0], index) for index, row in enumerate(apart) if truth and row[0] < _FOUND_M]
            poses = poses[[min(near)[1]] if near else []]
        if truth or not labelled:
            figures["found_%"] = 100.0 * bool(len(poses))
        if not len(poses):
            return Outcome(Answer(example.name), figures)
        return self._finish(example.name, batch, poses[[0]], truth, figures)

    def _finish(self, name: str, batch: Batch, poses: Poses, truth: Truth | None, figures: dict[str, float]) -> Outcome:
        layout, hands = batch.config.layout, fit_hands(batch, poses)
        with_mesh = truth and truth.vertices_m is not None and np.array_equal(layout.faces, self.labels.faces)

        job, asked = batch.jobs[0], Options(mesh=self.estimator.has_mesh, registration=self.registration)
        job.options = replace(asked, registration="none", occupancy=True) if with_mesh else asked
        shapes = estimate_shapes(batch, poses, hands)
        unregistered = register_shapes(batch, poses, shapes)[0] if with_mesh else None
        job.options = asked
        (registered,) = register_shapes(batch, poses, shapes)
        answer = Answer(name, hands.reported_joints_m[0], registered.points_m.get("vertices"))
        if truth is None:
            return Outcome(answer, figures)
        ours, theirs = shared_joints(layout, self.labels)
        joints_m, truth_m, right_side = (
            hands.reported_joints_m[0, ours],
            truth.joints_m[theirs],
            poses.is_right[0] == truth.is_right,
        )
        if self.centre == "detector":
            figures["side_%"] = 100.0 * bool(right_side)
        figures |= {
            "heatmap_joints_mm": mean_mm(poses.joints_m[0, ours], truth_m),
            "joints_mm": mean_mm(joints_m, truth_m),
            "root_aligned_joints_mm": mean_mm(joints_m - joints_m[0], truth_m - truth_m[0]),
            "aligned_joints_mm": aligned_mm(joints_m, truth_m),
        }
        if unregistered and answer.vertices_m is not None and truth.vertices_m is not None:
            figures |= {
                "surface_vertices_mm": mean_mm(unregistered.points_m["vertices"], truth.vertices_m),
                "registered_vertices_mm": mean_mm(answer.vertices_m, truth.vertices_m),
                "aligned_vertices_mm": aligned_mm(answer.vertices_m, truth.vertices_m),
            }
            if right_side and unregistered.occupancy_logits is not None:
                inside = hand_occupancy(poses.regions.cubes()[0].from_camera(truth.vertices_m), layout)
                figures |= voxel_figures(unregistered.occupancy_logits, inside)
        return Outcome(answer, figures, np.linalg.norm(joints_m - truth_m, axis=1) * 1000)
