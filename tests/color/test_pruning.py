import numpy as np
import torch

from handvox.bundles.bundle import Bundle
from handvox_export.weights import read_bundle
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import COLOR
from handvox_models.training.plan import Plan, prepare
from handvox_models.training.pruning import pruned

WIDTHS = [12, 8, 12, 8, 12, 8, 6, 4]


def test_pruning_channels_that_repeat_others_changes_nothing():
    torch.manual_seed(0)
    stage, pipeline = COLOR.stages["pose"], COLOR.pipeline.changed(pose={"crop_px": 64})
    wide = COLOR.untrained("pose", pipeline, stage.config | {"inner_widths": [2 * width for width in WIDTHS]})
    for key, filters in wide.weights.items():
        if key.startswith("encoder.layer") and key.endswith("conv1.weight"):
            filters[1::2] = 3 * filters[::2]
    pictures = torch.rand(72, 3, 64, 64)
    narrow = pruned(wide, WIDTHS, pictures[8:])
    with torch.no_grad():
        before, after = (stage.build(each).encoder(pictures[:8])[2] for each in (wide, narrow))
    assert [block.conv1.out_channels for block in stage.build(narrow).encoder.blocks] == WIDTHS
    assert (after - before).std() < 0.03 * before.std()


def test_the_published_recipe_goes_on_from_a_pruned_encoder(tmp_path):
    prepare(tmp_path, Plan(None, 1, start="color", paper_recipe=True))
    shipped, started = read_bundle(Bundle.open("color"))["pose"], Checkpoint.load(tmp_path / "pose.pt")
    assert not started.config["heatmaps"]
    for key in (key for key in shipped.weights if key.startswith("encoder")):
        np.testing.assert_array_equal(started.weights[key], shipped.weights[key])
