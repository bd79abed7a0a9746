"""Many frames at once: the same answers as one at a time, from few calls."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handvox import Camera, Frame, HandTracker, read_frames
from handvox.backends.timed import HOST, TimedBackend
from handvox.errors import BadFrameError
from handvox.estimator import Request
from handvox.numerics.geometry import affine, inverted
from handvox.options import Options
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.regions import aligned_regions
from handvox.wire.json import to_json
from handvox_models.evaluation.synthetic import held_out, held_out_photos

ASKED = [{"mesh": True}, {}, {"cloud": True, "axes": "unity"}, {"occupancy": True, "openxr": True, "side": "left"}]


def calls_for(estimator, requests):
    stages = []
    with TimedBackend(estimator.backend, lambda stage, *_: stages.append(stage), len(requests)) as backend:
        results = estimator.answer_all(requests, backend)
    return results, [stage for stage in stages if stage != HOST]


@pytest.fixture(scope="module")
def scenes():
    examples = [example for split in ("scenes", "work", "empty") for example in held_out(5, split).spaced()]
    return [Frame(each.depth.values, camera=Camera(**vars(each.depth.pinhole))) for each in examples]


def test_streams_and_single_frames_share_a_batch_and_get_their_own_answers(estimator, scenes):
    def answers(together):
        trackers, lines = [HandTracker(estimator, smooth=True) if i % 3 else None for i in range(len(scenes))], []
        for step in range(10):
            asked = [(scenes[(i + step // 6) % len(scenes)], None, Options(**ASKED[i % 4])) for i in range(len(scenes))]
            requests = [own.request(*a, step) if own else Request(*a) for own, a in zip(trackers, asked, strict=True)]
            lines += map(to_json, estimator.answer_all(requests) if together else map(estimator.answer, requests))
        return lines

    together = answers(True)
    assert together == answers(False)
    assert sum(b'"joints"' in line for line in together) > 60


def test_pictures_share_a_batch_and_a_refused_frame_harms_no_other(color, depth):
    frames = [Frame(color=photo.pixels) for photo in held_out_photos(5).spaced()]
    requests = [Request(frame, None, Options(cloud=True, cloud_points=500 * i + 40)) for i, frame in enumerate(frames)]
    (refused, *results), calls = calls_for(color, [Request(Frame(depth), None, Options()), *requests])
    assert isinstance(refused, BadFrameError)
    assert [*map(to_json, results)] == [to_json(color.answer(request)) for request in requests]
    assert calls.count("cloud") == 1


def test_a_frame_of_depth_and_colour_suits_either_model(estimator, color, depth, camera, hand):
    pixels = held_out_photos(1).read(0).pixels
    both = Frame(depth, camera=camera, color=pixels)
    np.testing.assert_array_equal(estimator.estimate(both).hands[0].joints, hand.joints)
    np.testing.assert_array_equal(color.estimate(both).hands[0].joints, color.estimate(pixels).hands[0].joints)


def test_sixteen_real_frames_need_at_most_twelve_calls(real_data, estimator):
    names = "grasp", "table/camera_4", "manipulation/stir", "sr305"
    frames = [frame for name in names for frame in islice(read_frames(real_data / "real" / name), 2, 6)]
    results, calls = calls_for(estimator, [Request(frame, None, Options(mesh=True)) for frame in frames])
    assert sum(bool(result.hands) for result in results) >= 12
    assert len(calls) <= 12


@given(st.integers(0, 10**6))
def test_an_aligned_region_shows_any_hand_centred_upright_and_at_one_size(seed):
    rng, config = np.random.default_rng(seed), PipelineConfig()
    turns, sizes = np.linalg.qr(rng.normal(size=(5, 3, 3)))[0], rng.uniform(0.7, 1.15, (5, 1, 1))
    joints_m = config.layout.joints_m @ turns * sizes + rng.uniform((-0.3, -0.3, 0.3), 1, (5, 1, 3))
    regions = aligned_regions(config, np.arange(5), joints_m, rng.random(5) < 0.5)
    local = regions.from_camera(joints_m)
    np.testing.assert_allclose(regions.to_camera(local), joints_m, atol=1e-12)
    np.testing.assert_allclose(local.mean(1), 0, atol=1e-12)
    np.testing.assert_allclose(local[:, 0, 0], local[:, 9, 0], atol=1e-12)
    np.testing.assert_allclose(regions.size_m, 0.25 * sizes.ravel(), rtol=1e-5)
    assert (local[:, 0, 1] > local[:, 9, 1]).all()
    assert ((np.linalg.det(regions.axes) < 0) == regions.mirrored).all()
    matrices = np.concatenate([turns * sizes, rng.normal(size=(5, 3, 1))], 2)
    np.testing.assert_allclose(affine(affine(joints_m, matrices), inverted(matrices)), joints_m, atol=1e-12)
