"""Scores as tables, a plot, pictures of the worst frames, and a challenge's submission."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from rich.markup import escape
from rich.table import Table
from rich.text import Text

from handvox.drawing.overlays import overlay
from handvox.errors import BadOptionError, needs_extra
from handvox.estimator import HandEstimator
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.options import Side
from handvox.result import Hand
from handvox_models.datasets.base import Dataset
from handvox_models.evaluation.scores import THRESHOLDS_MM, Scores

_WORST, _TILE, _AROUND_M = 12, 300, 0.15


def heading(scores: Scores) -> str:
    return f"{scores.data.title}, {scores.data.split}"


def tables(columns: Sequence[Scores]) -> list[Table]:
    summaries = [scores.summary() for scores in columns]
    headings = [escape(heading(scores)) for scores in columns]
    figures = Table("", *headings)
    figures.add_row("centre", *(scores.examiner.centre for scores in columns))
    figures.add_row("registration", *(scores.examiner.registration for scores in columns))
    for name in {name: None for summary in summaries for name in summary}:
        figures.add_row(name, *(f"{summary[name]:g}" if name in summary else "-" for summary in summaries))
    if not all(len(scores.joint_errors_mm) for scores in columns):
        return [figures]
    names, labelled = columns[0].joint_names, len(columns[0].data.layout.joint_names)
    joints = Table("mm", *headings)
    joints.caption = f"The model has {len(names)} of the set's {labelled} joints." if len(names) < labelled else None
    for name, *errors_mm in zip(names, *(scores.joint_errors_mm.mean(0) for scores in columns), strict=True):
        joints.add_row(Text(name), *(f"{error_mm:.2f}" for error_mm in errors_mm))
    return [figures, joints]


def save_report(estimator: HandEstimator, columns: Sequence[Scores], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    stored: list[dict[str, Any]] = [
        {"model": estimator.bundle.name, "data": scores.data.title, "split": scores.data.split}
        | {"centre": scores.examiner.centre, "registration": scores.examiner.registration}
        | scores.summary()
        for scores in columns
    ]
    found = [scores for scores in columns if len(scores.joint_errors_mm)]
    for entry, scores in zip(stored, columns, strict=True):
        if scores in found:
            entry["each_joint_mm"] = dict(zip(scores.joint_names, scores.joint_errors_mm.mean(0).round(2), strict=True))
            _worst_frames(estimator, scores).save(folder / f"worst-{scores.data.split}.png")
    (folder / "scores.json").write_text(json.dumps(stored, indent=1) + "\n")
    if found:
        _plot(found, folder / "errors.png")


def _plot(columns: Sequence[Scores], path: Path) -> None:
    with needs_extra("train", "the plot"):
        from matplotlib.figure import Figure

    figure = Figure((12, 4.5), layout="constrained")
    curve, bars = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    places, width = np.arange(len(columns[0].joint_names)), 0.8 / len(columns)
    for index, scores in enumerate(columns):
        label = f"{heading(scores)}; centre: {scores.examiner.centre}; {scores.misses} missed"
        curve.plot(THRESHOLDS_MM, 100 * scores.pck(), label=label)
        bars.bar(places + index * width, scores.joint_errors_mm.mean(0), width)
    curve.set(xlabel="threshold (mm)", ylabel="joints within it (%)", xlim=(0, 50), ylim=(0, 100))
    curve.grid()
    for text in curve.legend().get_texts():
        text.set_parse_math(False)
    bars.set_xticks(places, columns[0].joint_names, rotation=90, parse_math=False)
    bars.set_ylabel("mean error (mm)")
    figure.savefig(path)


def _worst_frames(estimator: HandEstimator, scores: Scores) -> Image.Image:
    """The largest errors, and after them some misses. White rings are the labelled joints."""
    errors_mm = {
        index: each.figures["joints_mm"] for index, each in scores.outcomes.items() if "joints_mm" in each.figures
    }
    missed = [index for index, each in scores.outcomes.items() if each.figures.get("found_%") == 0][: _WORST // 3]
    chosen = sorted(errors_mm, key=lambda index: -errors_mm[index])[: _WORST - len(missed)] + missed
    sheet = Image.new("RGB", (4 * _TILE, -(-len(chosen) // 4) * _TILE))
    for place, index in enumerate(chosen):
        sheet.paste(_tile(estimator, scores, index), (place % 4 * _TILE, place // 4 * _TILE))
    return sheet


def _tile(estimator: HandEstimator, scores: Scores, index: int) -> Image.Image:
    example = scores.data.read(index)
    outcome, truth = scores.examiner.measure(example), example.hands[0]
    answer, wrong_side = outcome.answer, outcome.figures.get("side_%") == 0
    if scores.data.pictures:
        frame = Frame(color=example.pixels)
        labelled, pixels, reach = truth.pixels, answer.pixels, np.ptp(truth.pixels, axis=0).max() * 0.8
    else:
        depth, pinhole = example.depth, example.depth.pinhole
        camera = Camera(
            **vars(pinhole), depth_unit=depth.unit_m, max_depth=min(depth.limit * depth.unit_m, 99), cropped=True
        )
        frame, labelled = Frame(depth.values, camera=camera), pinhole.project(truth.joints_m)
        pixels = None if answer.joints_m is None else pinhole.project(answer.joints_m)
        reach = _AROUND_M * pinhole.fx / truth.joints_m[:, 2].mean()
    hands, text = [], "missed"
    if answer.joints_m is not None and pixels is not None:
        side: Side = "right" if truth.is_right != wrong_side else "left"
        hands = [Hand(side, 1, answer.joints_m, pixels, np.ones(len(pixels)), vertices=answer.vertices_m)]
        text = f"{outcome.figures['joints_mm']:.0f} mm" + ", wrong side" * wrong_side
    picture = overlay(frame, None, hands, layout=estimator.config.layout, captions=False)
    corner = labelled.mean(0) + 0.5 - reach
    box = np.r_[corner, corner + 2 * reach] * picture.width / frame.pixels.shape[1]
    tile = picture.crop(tuple(box)).resize((_TILE, _TILE))
    draw = ImageDraw.Draw(tile)
    for x, y in (labelled + 0.5 - corner) * _TILE / (2 * reach):
        draw.circle((x, y), 3, outline="white")
    draw.text((5, 3), f"{example.name[-24:]}: {text}", "white", font_size=15, stroke_width=2, stroke_fill="black")
    return tile


def check_submittable(estimator: HandEstimator, data: Dataset[Any]) -> None:
    if data.submit is None:
        raise BadOptionError(f"{data.title} frames belong to no challenge; leave out --submission")
    if estimator.config.layout.joint_names != data.layout.joint_names:
        raise BadOptionError(
            f"a submission needs {data.title}'s own joints; fine-tune with `handvox train --data` first"
        )
