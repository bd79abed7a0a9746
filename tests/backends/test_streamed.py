from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from fake_gpu import Event, FakeGpu
from handvox import Frame, HandEstimator
from handvox.backends.streamed import StreamedBackend
from handvox.estimator import Request
from handvox.options import Options
from handvox.wire.json import to_json


def streamed(estimator, seed=0):
    gpu = FakeGpu(seed)
    return gpu, HandEstimator(
        estimator.bundle, StreamedBackend("fake", estimator.bundle, gpu, partial(gpu.compile, estimator.backend))
    )


@pytest.fixture(scope="module")
def requests(estimator, depth, camera):
    """Frames and options of several kinds, and the CPU's answers."""
    frames = [depth, depth[:, ::-1], 0 * depth, np.roll(depth, 40, 1), np.maximum(depth, 500), np.roll(depth, -30, 0)]
    options = [
        {"mesh": True},
        {"mesh": True, "occupancy": True},
        {},
        {"mesh": True, "registration": "none"},
        {},
        {"mesh": True},
    ]
    return [(f, o, to_json(estimator.estimate(f, camera, **o))) for f, o in zip(frames, options, strict=True)]


@pytest.mark.parametrize("seed", range(3))
def test_batches_give_the_cpus_answers_in_any_order_of_streams(estimator, camera, requests, seed):
    _, on_gpu = streamed(estimator, seed)
    many = requests * (4 if seed == 0 else 1)  # more than the largest batch
    results = on_gpu.answer_all([Request(Frame(f), camera, Options(**o)) for f, o, _ in many])
    assert [to_json(result) for result in results] == [expected for _, _, expected in many]


def test_concurrent_callers_get_their_own_answers(estimator, camera, requests):
    _, on_gpu = streamed(estimator)
    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(lambda request: to_json(on_gpu.estimate(request[0], camera, **request[1])), requests * 4)
        assert list(answers) == [expected for _, _, expected in requests * 4]


def test_the_fake_would_notice_a_missing_wait(estimator, camera, requests, monkeypatch):
    monkeypatch.setattr(Event, "wait", lambda *_: None)
    _, on_gpu = streamed(estimator)
    assert any(to_json(on_gpu.estimate(frame, camera, **options)) != expected for frame, options, expected in requests)


def test_a_frame_goes_up_once_grids_stay_and_memory_is_reused(estimator, depth, camera):
    gpu, on_gpu = streamed(estimator)
    on_gpu.estimate(depth, camera, mesh=True)
    assert gpu.frame_uploads == 1
    assert gpu.fetched < 88 * 88 * 2  # votes, joints and vertices: less than half of one cube's columns
    assert len(set(gpu.ran)) == len({stream for _, stream in gpu.ran}) == 5
    for _ in range(3):
        on_gpu.estimate(depth, camera, mesh=True)
    warm = gpu.allocations
    for _ in range(5):
        on_gpu.estimate(depth, camera, mesh=True)
    assert gpu.allocations <= warm + 1


def test_graphs_wait_only_for_their_inputs_and_memory_in_flight_is_not_handed_out(estimator):
    gpu, on_gpu = streamed(estimator)
    inputs = [
        {
            "voxels": np.full((4, 88, 88), value, "f4"),
            "joints": np.zeros((21, 3), "f4"),
            "posed": np.full((1615, 3), value, "f4"),
        }
        for value in (0.1, 0.2)
    ]
    first, second = (on_gpu.backend.run(["shape"], [each])[0] for each in inputs)
    on_gpu.backend.run(["occupancy", "register"], [first])
    on_gpu.backend.run(["pose"], [inputs[0] | {"aligned": np.ones((), "f4")}])
    assert gpu.ran == []  # nothing was fetched, so the host has waited for nothing
    waits = [sum(isinstance(work, Event) for work in stream) for stream in gpu.streams if stream]
    assert waits == [0, 0, 1, 1]  # pose and shape wait for no other; occupancy and register, for shape alone
    for each, shaped in zip(inputs, (first, second), strict=True):
        expected = estimator.backend.run(["register"], estimator.backend.run(["shape"], [each]))[0]
        fetched = on_gpu.backend.run(["register"], [shaped], ["vertices"])[0]
        np.testing.assert_array_equal(fetched["vertices"], expected["vertices"])
