"""One labelled frame through the pipeline, and its errors after each stage."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from handvox.arrays import Floats
from handvox.errors import BadOptionError
from handvox.geometry import best_similarity
from handvox.hand.layout import Layout
from handvox.options import Registration
from handvox.pipeline.locate import Candidate, locate
from handvox.pipeline.method import Method
from handvox.pipeline.outputs import place_hand
from handvox.pipeline.search import Query, Sighting, examine, find_hands
from handvox.pipeline.shape import estimate_shape
from handvox.pipeline.steps import Steps
from handvox.voxels.occupancy import hand_occupancy
from handvox_models.datasets.base import Answer, Example, Truth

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
        "occupancy_iou_%": 100 * (truly & guessed).sum() / max((truly | guessed).sum(), 1),
    }


def shared_joints(model: Layout, data: Layout) -> tuple[list[int], list[int]]:
    """The places, in each, of the joints that both name."""
    names = [name for name in data.joint_names if name in model.joint_names]
    if not names:
        raise BadOptionError("the model and the data set name no joint alike; fine-tune it with `handvox train --data`")
    return [model.joint_names.index(name) for name in names], [data.joint_names.index(name) for name in names]


@dataclass(frozen=True)
class Examiner:
    method: Method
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

    def _sightings(self, example: Example) -> Steps[list[Sighting]]:
        """Given the box or the centre, the side is given too, and whatever is there is taken for the hand."""
        if self.centre == "detector":
            return (yield from find_hands(example.depth, self.method, Query()))
        if not example.hands and (self.centre == "truth" or example.box is None):
            return []
        if self.centre == "truth":
            candidates = [Candidate(example.hands[0].joints_m.mean(0), np.inf)]
        else:
            candidates = yield from locate(example.depth, self._box(example))
        if not candidates:
            return []
        is_right = example.hands[0].is_right if example.hands else True  # the challenges show right hands
        seen = yield from examine(example.depth, self.method, candidates[0], is_right, insist=True)
        return [seen] if seen else []

    def measure(self, example: Example, *, labelled: bool = True) -> Steps[Outcome]:
        sightings, truth = (yield from self._sightings(example)), example.hands[0] if example.hands else None
        centres_m = np.array([hand.joints_m.mean(0) for hand in example.hands]).reshape(-1, 3)
        apart = [np.linalg.norm(seen.pose.centre_m - centres_m, axis=1) for seen in sightings]
        figures: dict[str, float] = {}
        if labelled and self.centre == "detector":
            figures["extra_%"] = 100.0 * any(row.min(initial=np.inf) > _FOUND_M for row in apart)
            near = [(row[0], index) for index, row in enumerate(apart) if truth and row[0] < _FOUND_M]
            sightings = [sightings[min(near)[1]]] if near else []
        if truth or not labelled:
            figures["found_%"] = 100.0 * bool(sightings)
        if not sightings:
            return Outcome(Answer(example.name), figures)
        return (yield from self._finish(example, sightings[0], truth, figures))

    def _finish(
        self, example: Example, seen: Sighting, truth: Truth | None, figures: dict[str, float]
    ) -> Steps[Outcome]:
        layout, (hand, placed) = self.method.layout, place_hand(self.method, example.depth, seen)
        shape = (yield from estimate_shape(self.method, seen, hand, self.registration)) if len(layout.faces) else None
        answer = Answer(example.name, placed.joints_m, shape.vertices_m if shape else None)
        if truth is None:
            return Outcome(answer, figures)
        ours, theirs = shared_joints(layout, self.labels)
        joints_m, truth_m = placed.joints_m[ours], truth.joints_m[theirs]
        if self.centre == "detector":
            figures["side_%"] = 100.0 * (seen.is_right == truth.is_right)
        figures |= {
            "heatmap_joints_mm": mean_mm(seen.pose.joints_m[ours], truth_m),
            "joints_mm": mean_mm(joints_m, truth_m),
            "root_aligned_joints_mm": mean_mm(joints_m - joints_m[0], truth_m - truth_m[0]),
            "aligned_joints_mm": aligned_mm(joints_m, truth_m),
        }
        if shape and truth.vertices_m is not None and np.array_equal(layout.faces, self.labels.faces):
            surface = yield from estimate_shape(self.method, seen, hand, "none", occupancy=True)
            figures |= {
                "surface_vertices_mm": mean_mm(surface.vertices_m, truth.vertices_m),
                "registered_vertices_mm": mean_mm(shape.vertices_m, truth.vertices_m),
                "aligned_vertices_mm": aligned_mm(shape.vertices_m, truth.vertices_m),
            }
            if seen.is_right == truth.is_right and surface.occupancy_logits is not None:
                inside = hand_occupancy(seen.pose.cube.from_camera(truth.vertices_m), layout)
                figures |= voxel_figures(surface.occupancy_logits, inside)
        return Outcome(answer, figures, np.linalg.norm(joints_m - truth_m, axis=1) * 1000)
