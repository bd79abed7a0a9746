"""A model's scores on a whole data set."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from handvox.errors import BadOptionError
from handvox.estimator import HandEstimator
from handvox.numerics.arrays import Floats
from handvox.options import Options, Registration
from handvox_models.datasets.base import Dataset
from handvox_models.evaluation.measure import Centre, Examiner, Outcome, shared_joints
from handvox_models.evaluation.pictures import PictureExaminer

THRESHOLDS_MM = np.arange(51.0)
Watch = Callable[[range], Iterable[int]]


@dataclass(frozen=True, eq=False)
class Scores:
    """Errors are over the hands found, those of the wrong side included. In the PCK, a miss fails every joint."""

    data: Dataset[Any]
    examiner: Examiner | PictureExaminer
    outcomes: dict[int, Outcome]  # by the frame's index

    @property
    def joint_names(self) -> list[str]:
        return [
            self.data.layout.joint_names[i]
            for i in shared_joints(self.examiner.estimator.config.layout, self.data.layout)[1]
        ]

    @property
    def misses(self) -> int:
        return sum(outcome.figures.get("found_%") == 0 for outcome in self.outcomes.values())

    @property
    def joint_errors_mm(self) -> Floats:
        """(hands found, joints)."""
        found = [outcome.joint_errors_mm for outcome in self.outcomes.values() if len(outcome.joint_errors_mm)]
        return np.reshape(found, (len(found), len(self.joint_names)))

    def pck(self) -> Floats:
        """The share of joints within each of THRESHOLDS_MM."""
        errors_mm = self.joint_errors_mm
        within = np.searchsorted(np.sort(errors_mm.ravel()), THRESHOLDS_MM, side="right")
        shares: Floats = within / max((len(errors_mm) + self.misses) * errors_mm.shape[1], 1)
        return shares

    def summary(self) -> dict[str, float]:
        samples = defaultdict(list)
        for outcome in self.outcomes.values():
            for name, value in outcome.figures.items():
                samples[name].append(value)
        figures = {name: float(np.mean(values)) for name, values in samples.items()}
        if self.data.labelled and "found_%" in figures:
            pck = self.pck()
            figures |= {"pck_10_mm_%": 100 * pck[10], "pck_20_mm_%": 100 * pck[20]}
            figures |= {f"auc_{low}_50_mm": float(np.trapezoid(pck[low:])) / (50 - low) for low in (0, 20)}
        rounded = {name: round(float(value), 2 if value >= 1 else 4) for name, value in figures.items()}
        return {"frames": len(self.outcomes), "misses": self.misses, **rounded}


def evaluate(
    estimator: HandEstimator,
    data: Dataset[Any],
    centre: Centre = "detector",
    registration: Registration = "gcn",
    most: int | None = None,
    watch: Watch = iter,
    keep_meshes: bool = False,
) -> Scores:
    """Scores all frames or the `most`, at even steps."""
    estimator.check(Options(mesh=estimator.has_mesh, registration=registration))
    if centre == "truth" and not data.labelled:
        raise BadOptionError(f"the {data.split} split has no labels; use --centre box or detector")
    shared_joints(estimator.config.layout, data.layout)
    data.check_suits(estimator.config, "give --model {}")
    outcomes = {}
    examiner = (
        PictureExaminer(estimator, centre) if data.pictures else Examiner(estimator, data.layout, centre, registration)
    )
    count = min(most or data.count, data.count)
    for step in watch(range(count)):
        index = step * data.count // count
        outcome = examiner.measure(data.read(index), labelled=data.labelled)
        outcomes[index] = outcome if keep_meshes else replace(outcome, answer=replace(outcome.answer, vertices_m=None))
    return Scores(data, examiner, outcomes)
