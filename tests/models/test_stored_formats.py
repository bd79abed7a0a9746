"""Bundles and runs of earlier formats. Each archive was written by a release of that format, with tiny networks."""

import json
import shutil
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
import torch

from handvox import HandEstimator, HandTracker
from handvox.bundles.bundle import SHIPPED, Bundle
from handvox.bundles.migrations import FORMAT, migrated
from handvox.errors import BadOptionError
from handvox.pipeline.config import AcceptConfig, DetectConfig, FitConfig, PipelineConfig
from handvox_export.bundles import read_source
from handvox_models.training.loop import Resources
from handvox_models.training.models import COLOR, PAPER, PUBLISHED_CUBES
from handvox_models.training.plan import Plan
from handvox_models.training.run import train_run
from support import mean_mm

CPU = Resources(torch.device("cpu"), 0)
OLD_FIT = FitConfig(parts_fingers=False, corrects_size=False)
RELEASED = PipelineConfig(detect=DetectConfig(0), accept=AcceptConfig(0.47, 0, 0.37, 0.35, 2.7), fit=OLD_FIT)


@pytest.fixture(params=[1, 2])
def stored(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / f"stored/format{request.param}.tar.xz", tmp_path, filter="data")
    assert json.loads((tmp_path / "bundle/manifest.json").read_text())["format"] == request.param
    return request.param, tmp_path


def test_an_old_bundle_keeps_its_settings_and_its_graphs_run(stored, depth, camera):
    version, folder = stored
    old, in_torch = (HandEstimator(folder / "bundle", backend, 1) for backend in ("cpu", "torch"))
    first = PipelineConfig(
        detect=DetectConfig(0),
        accept=AcceptConfig(0.5, 0, 0.2, 0.5, 2.6),
        fit=replace(OLD_FIT, depth_steps=0, angle_error=0.25, proportion_error=1),
    )
    assert old.config.stored() == (first if version == 1 else RELEASED).stored()
    rng = np.random.default_rng(0)
    for name, graph in old.bundle.manifest["graphs"].items():
        inputs = {key: rng.random(shape).astype("f4") for key, shape in graph["inputs"].items()}
        ours, theirs = (each.backend.run([name], [inputs])[0] for each in (old, in_torch))
        for key in graph["outputs"]:
            np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-3, atol=1e-3)
    with pytest.raises(BadOptionError, match="--stage dispvox"):
        old.estimate(depth, camera, cloud=True, registration="dispvox")


def test_an_old_run_opens_whole_and_resumes(stored):
    _, folder = stored
    run, bundle = (read_source(str(folder / name)) for name in ("run", "bundle"))
    assert run.keys() == bundle.keys() == {"detector", "pose", "mesh"}
    for name, checkpoint in run.items():
        assert (checkpoint.pipeline, checkpoint.runs) == (RELEASED.stored(), bundle[name].runs)
        for key, value in checkpoint.weights.items():
            torch.testing.assert_close(bundle[name].weights[key], value, rtol=1e-3, atol=1e-3)
    train_run(folder / "run", Plan(None, 6.01, ["detector"]), CPU)
    assert read_source(str(folder / "run"))["detector"].samples > run["detector"].samples


@pytest.mark.parametrize("stored", [2], indirect=True)
def test_an_old_bundle_can_gain_a_verifier(stored, tmp_path):
    train_run(tmp_path / "more", Plan(None, 0.01, ["verifier"], start=str(tmp_path / "bundle")), CPU)
    gained = read_source(str(tmp_path / "more"))
    assert gained["verifier"].runs
    assert gained["pose"].pipeline_config.accept == AcceptConfig()


def test_old_settings_find_and_track_a_hand_with_trained_graphs(stored, depth, camera, hand):
    old = Bundle.open(stored[1] / "bundle").manifest["pipeline"]
    estimator = HandEstimator(Bundle("old", SHIPPED / "depth", Bundle.open("depth").manifest | {"pipeline": old}))
    for read in (estimator.estimate, HandTracker(estimator).track):
        (found,) = read(depth, camera, mesh=True).hands
        assert mean_mm(found.vertices, hand.vertices) < 3


def test_format_4_has_no_guide():
    pipeline = PAPER.pipeline.stored()
    del pipeline["pose"]["guided"]
    assert migrated({"format": 4, "pipeline": pipeline}) == {"format": FORMAT, "pipeline": PAPER.pipeline.stored()}


def test_the_other_models_old_settings_mean_what_they_did():
    paper = PipelineConfig.of(migrated({"format": 1, "model": "paper"})["pipeline"])
    assert (paper.pose, paper.fit.enabled) == (PAPER.pipeline.changed(pose=PUBLISHED_CUBES).pose, False)
    assert astuple(paper.accept) == (0.5, 0, 0.2, 0.5, 2.6)
    color = {"crop_px": 128, "wrong_side_share": 0.22, "agreement": [0, 0.5, 1, 1], "shape_graphs": []}
    stored = migrated({"format": 2, "kind": "color", "method": color})
    without_a_finder = COLOR.pipeline.changed(
        detect={"min_logit": 0},
        pose={"first_size_m": 0.29},
        accept=vars(AcceptConfig(0, 0, 0.5, 1, 1)),
        fit={"parts_fingers": False, "corrects_size": False},
    )
    assert stored["pipeline"] == without_a_finder.stored()
    assert (stored["format"], migrated(stored)) == (FORMAT, stored)
