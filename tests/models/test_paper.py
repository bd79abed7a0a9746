from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from fake_gpu import FakeGpu
from handvox import HandEstimator
from handvox.backends.streamed import StreamedBackend
from handvox.bundles.bundle import Bundle
from handvox_export.bundles import write_graphs
from handvox_export.runners import eager_backend
from handvox_export.weights import read_bundle
from handvox_models.networks.layers import cell_centres, channels_last
from handvox_models.networks.paper.gcn_mesh_reg import voxel_feature_extractor
from handvox_models.networks.paper.v2v_pose_net import SameSizeConv3d
from handvox_models.training.models import PAPER, PAPER_RECIPE, PUBLISHED_CUBES
from handvox_models.training.optimizer import Optimizer
from handvox_models.training.samples import Feed, shape_samples
from support import mean_mm

# The published layers at a quarter of their width or less, which a CPU can run.
NARROW = {
    "pose": {"width": 8},
    "surface": {"width": 4},
    "occupancy": {"width": 4},
    "register": {"width": 32, "blocks": 1},
}
PUBLISHED = PAPER.pipeline.changed(pose=PUBLISHED_CUBES)
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def narrow():
    torch.manual_seed(0)
    made = {name: PAPER.untrained(name, PUBLISHED, c) for name, c in NARROW.items()}
    return {name: read_bundle(Bundle.open("depth"))[name] for name in ("detector", "verifier")} | made


def test_the_networks_have_the_papers_shapes_and_fit_their_size_budget():
    networks = {
        name: stage.network(PAPER.pipeline, **stage.config).eval().to("meta")
        for name, stage in PAPER.stages.items()
        if stage.by_default
    }
    tsdf = torch.empty(2, 88, 88, 88, device="meta")
    heatmaps = networks["pose"](tsdf, tsdf[:, 0, 0, 0]).heatmaps
    surface, occupancy = networks["surface"](tsdf, heatmaps), networks["occupancy"](tsdf, heatmaps)
    assert (heatmaps.shape, surface.shape, occupancy.shape) == ((2, 21, 44, 44, 44), (2, 1615, 3), (2, 64, 64, 64))
    assert [vertices.shape for vertices in networks["register"](surface, occupancy)] == [surface.shape] * 2
    assert sum(weight.numel() for weight in networks["pose"].v2v.parameters()) == pytest.approx(3.4e6, rel=0.02)
    assert sum(weight.numel() for network in networks.values() for weight in network.parameters()) < 8 * 2**20  # bytes

    sizes, x = [], occupancy[:, None]
    for layer in voxel_feature_extractor().to("meta"):
        sizes.append(tuple((x := layer(x)).shape[1:3]))
    assert sizes == [(16, 64), (16, 64), (16, 32), (8, 32), (8, 32), (8, 16), (4, 16), (4, 16), (4, 8), (3, 9), (2187,)]


@pytest.fixture(scope="module")
def shapes():
    """Two frames, and stand-ins for the earlier stages that are cheap to run."""
    samples = shape_samples(np.random.default_rng(1), Feed(PAPER.pipeline))
    batch, heatmaps = default_collate([next(samples) for _ in range(2)]), torch.zeros(2, 21, 44, 44, 44)
    return batch, {
        "pose": lambda *_: SimpleNamespace(heatmaps=heatmaps),
        "surface": lambda *_: batch["vertices"] + torch.tensor([[[0.04, 0, 0]], [[0, -0.04, 0]]]),
        "occupancy": lambda *_: batch["occupancy"] * 16.0 - 8,
    }


def overfits(stage, checkpoint, loss, figure="loss"):
    """Whether a figure falls by 40% within 40 steps."""
    network = channels_last(stage.build(checkpoint), CPU).train()
    optimizer, first = Optimizer(network, stage.rate, stage.optimizer), None
    for _ in range(40):
        figures = loss(network)
        first = first or figures[figure].item()
        if figures[figure] < 0.6 * first:
            return True
        optimizer.step(figures["loss"], 100, 0)
    return False


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("surface", {"rate": 0.02}),
        ("occupancy", {"rate": 0.03}),
        ("register", {"rate": 0.005}),
        ("register", PAPER_RECIPE["register"] | {"rate": 0.005}),
    ],
)
def test_each_shape_network_overfits_a_few_frames(narrow, shapes, name, changes):
    stage, (batch, earlier) = replace(PAPER.stages[name], **changes), shapes
    assert overfits(
        stage, narrow[name], partial(stage.loss, batch=batch, **{key: earlier[key] for key in stage.loss_needs})
    )


def test_the_probes_start_by_leaving_the_surface_and_learn_to_follow_the_occupancy(shapes):
    stage, (batch, earlier) = replace(PAPER.stages["register"], rate=0.005), shapes
    checkpoint = PAPER.untrained("register", config=NARROW["register"] | {"probes": True})
    loss = partial(stage.loss, batch=batch, **earlier)
    first = loss(stage.build(checkpoint))
    assert first["mm"] == first["surface_mm"]
    assert overfits(stage, checkpoint, loss, "mm")


def test_the_anchored_surface_starts_near_the_hand_that_the_heatmaps_show():
    layout, stage = PAPER.pipeline.layout, PAPER.stages["surface"]
    joints, vertices = ((points - layout.joints_m.mean(0)) / 0.125 for points in (layout.joints_m, layout.vertices_m))
    cells = torch.stack(torch.meshgrid(*[cell_centres(44)] * 3, indexing="ij")[::-1], -1)
    heatmaps = torch.exp(-(cells - torch.tensor(joints).float().view(-1, 1, 1, 1, 3)).square().sum(-1) / 0.012)
    network = stage.build(PAPER.untrained("surface", config=stage.config | NARROW["surface"]))
    with torch.no_grad():
        (surface,) = network(torch.zeros(1, 88, 88, 88), heatmaps[None])
    assert mean_mm(surface.numpy() * 0.125, vertices * 0.125) < 15


def test_the_pose_network_overfits_a_few_frames(narrow):
    stage = PAPER.bound(PAPER.stages["pose"], Feed(PAPER.pipeline), narrow, CPU)
    aligned = (
        sample for sample in stage.samples(np.random.default_rng(1)) if sample["aligned"] and sample["classes"].all()
    )
    batch = default_collate([next(aligned) for _ in range(2)])
    assert overfits(replace(stage, rate=0.015), narrow["pose"], partial(stage.loss, batch=batch), "aligned_mm")


def test_the_export_matches_torch_and_runs_the_one_pipeline(narrow, tmp_path, depth, camera):
    weights = {key: value.clone() for key, value in narrow["pose"].weights.items()}
    weights["head.2.bias"][21:23] = 9  # these weights are untrained, so they are told to see a right hand
    bundle = write_graphs(narrow | {"pose": replace(narrow["pose"], weights=weights)}, tmp_path)
    assert bundle.manifest["departures_from_the_paper"]
    on_cpu, in_torch = HandEstimator(bundle, "cpu"), HandEstimator(bundle, eager_backend(bundle, "cpu"))
    for name, graph in PAPER.graphs(PUBLISHED, NARROW).items():
        inputs = {
            key: np.random.default_rng(0).random(shape, "f4") + np.zeros(shape, "f4")
            for key, shape in graph.inputs.items()
        }
        ours, theirs = (each.backend.run([name], [inputs])[0] for each in (on_cpu, in_torch))
        for key in graph.outputs:
            np.testing.assert_allclose(ours[key], theirs[key], atol=1e-3)

    gpu = FakeGpu()
    streamed = StreamedBackend("fake", bundle, gpu, partial(gpu.compile, on_cpu.backend))
    first, *others = (
        each.estimate(depth, camera, mesh=True, occupancy=True, openxr=True).hands[0]
        for each in (on_cpu, in_torch, HandEstimator(bundle, streamed))
    )
    assert all(mean_mm(first.vertices, other.vertices) < 0.1 for other in others)
    np.testing.assert_allclose(first.occupancy.grid_to_space[:3, :3], np.eye(3) * 0.25 / 64)  # camera-aligned, 250 mm
    assert dict(gpu.ran)["surface"] is not dict(gpu.ran)["occupancy"]


@pytest.mark.parametrize("kernel", [3, 7, 9])
def test_a_gpus_form_of_a_convolution_of_one_channel_is_the_same_function(kernel):
    torch.manual_seed(kernel)
    layer, volumes = SameSizeConv3d(1, 4, kernel), torch.randn(2, 1, 9, 10, 11)
    torch.testing.assert_close(layer.unfolded(volumes), layer(volumes))


@pytest.mark.parametrize("kind", ["occupancy", "directional"])
def test_it_trains_on_the_other_inputs_with_augmentation(narrow, kind):
    pipeline = PAPER.pipeline.changed(pose={"voxels": kind})
    stage = PAPER.bound(PAPER.stages["pose"], Feed(pipeline, augment=True, first_looks=False), narrow, CPU)
    samples = stage.samples(np.random.default_rng(1))
    network = stage.build(PAPER.untrained("pose", pipeline, NARROW["pose"]))
    stage.loss(network, default_collate([next(samples)]))["loss"].backward()
    assert network.v2v.front[0][0].weight.grad.abs().sum() > 0
