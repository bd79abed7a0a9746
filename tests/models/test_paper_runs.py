"""What a run of the `paper` model starts from."""

import pytest
import torch

from handvox.bundles.bundle import Bundle
from handvox.errors import BadOptionError
from handvox_export.weights import read_bundle
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.plan import Plan, prepare


def started(folder, start, stages=None, **choices):
    _, pipeline, chosen = prepare(folder, Plan("paper", 60, stages, start, **choices))
    return pipeline, chosen, {path.stem: Checkpoint.load(path) for path in folder.glob("*.pt")}


def same_weights(a, b):
    return a.weights.keys() == b.weights.keys() and all(torch.equal(a.weights[k], b.weights[k]) for k in a.weights)


def test_the_depth_model_lends_all_that_finds_a_hand(tmp_path):
    pipeline, chosen, run = started(tmp_path, "depth")
    depth = read_bundle(Bundle.open("depth"))
    assert chosen == ["pose", "surface", "occupancy", "register"]
    assert same_weights(run["guide"], depth["pose"])
    assert (pipeline.pose.guided, pipeline.accept) == (True, depth["pose"].pipeline_config.accept)
    assert (run["pose"].config, run["pose"].runs) == ({"width": 32}, [])


def test_a_width_narrows_each_published_network(tmp_path):
    _, chosen, run = started(tmp_path, "depth", width=8, grid=32)
    assert [run[name].config["width"] for name in chosen] == [8, 8, 4, 64]
    assert run["pose"].config["grid"] == 32


def test_a_finer_grid_keeps_the_weights(tmp_path):
    _, _, run = started(tmp_path, "paper", ["pose"], grid=88)
    shipped = read_bundle(Bundle.open("paper"))["pose"]
    assert same_weights(run["pose"], shipped)
    assert (run["pose"].config["grid"], run["pose"].runs) == (88, shipped.runs)


@pytest.mark.parametrize("choices", [{"paper_recipe": True}, {"width": 32}])
def test_a_stage_starts_untrained_if_the_published_width_is_another(tmp_path, choices):
    pipeline, chosen, run = started(tmp_path, "paper", **choices)
    pose = 32, Bundle.open("paper").manifest["stages"]["pose"]["training"]  # which is shipped at that width
    assert [(run[name].config["width"], run[name].runs) for name in chosen] == [pose, (32, []), (16, []), (256, [])]
    assert ("guide" in run) == pipeline.pose.guided == ("width" in choices)


@pytest.mark.parametrize(
    ("stages", "choices", "message"),
    [
        (["guide"], {}, "depth model's pose stage"),
        (["surface"], {"paper_recipe": True}, "add --stage pose"),
        (["surface"], {"grid": 64}, "add --stage pose"),
        (["surface"], {"width": 32}, "train every stage"),
        (None, {"grid": 50}, "multiples of 8"),
    ],
)
def test_a_run_that_could_not_be_exported_is_refused(tmp_path, stages, choices, message):
    with pytest.raises(BadOptionError, match=message):
        started(tmp_path, "paper", stages, **choices)
    assert not any(tmp_path.iterdir())


def test_a_run_is_not_resumed_at_another_size(tmp_path):
    started(tmp_path, "depth", ["pose"], width=8, grid=32)
    started(tmp_path, "depth", ["pose"], width=8, grid=32)
    with pytest.raises(BadOptionError, match="another width or grid"):
        started(tmp_path, "depth", ["pose"], width=8, grid=40)
