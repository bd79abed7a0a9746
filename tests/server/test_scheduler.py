import asyncio
import threading
from copy import copy
from functools import partial

import numpy as np
import pytest

from handvox import Camera, Frame, HandEstimator
from handvox.errors import BadCameraError
from handvox.estimator import Request
from handvox.options import Options
from handvox.server.intake import Intake
from handvox.server.scheduler import Scheduler
from handvox.server.service import Service
from handvox.server.settings import Settings
from handvox.server.telemetry import Telemetry


def job(action):
    """Does something when a worker takes it, and gives a blank frame."""
    return lambda: (action(), Request(Frame(np.zeros((8, 8), "u2")), Camera(8, 8, 4, 4), Options()))[1]


def behind_a_busy_worker(estimator, queue_up):
    """Run `queue_up(scheduler)` while the only worker is held, then let it go. Returns the outcomes and the metrics."""

    async def main():
        telemetry, started, release = Telemetry(), threading.Event(), threading.Event()
        scheduler = Scheduler(1, telemetry)
        holder = asyncio.ensure_future(scheduler.run(estimator, job(lambda: started.set() or release.wait())))
        await asyncio.to_thread(started.wait)
        tasks = await queue_up(scheduler)
        await asyncio.sleep(0)
        release.set()
        outcomes = await asyncio.gather(holder, *tasks, return_exceptions=True)
        scheduler.close()
        return outcomes[1:], telemetry.registry

    return asyncio.run(main())


def test_work_runs_in_order_and_cancelled_work_never_runs(estimator):
    ran = []

    async def queue_up(scheduler):
        tasks = [asyncio.ensure_future(scheduler.run(estimator, job(lambda t=t: ran.append(t)))) for t in (3, 1, 4, 2)]
        await asyncio.sleep(0)
        tasks[3].cancel()
        return tasks

    behind_a_busy_worker(estimator, queue_up)
    assert ran == [3, 1, 4]


def test_a_batch_gives_each_frame_its_own_answer_or_error(estimator, depth, camera):
    batching = HandEstimator(estimator.bundle, threads=1)
    batching.backend = copy(batching.backend)  # which other estimators share
    batching.backend.batch_size = 4
    requests = [(depth, camera), (0 * depth, camera), (depth, None), (depth[:, ::-1], camera)]

    async def queue_up(scheduler):
        jobs = [partial(Request, Frame(frame), lens, Options(mesh=True)) for frame, lens in requests]
        return [asyncio.ensure_future(scheduler.run(batching, each)) for each in jobs]

    (right, blank, refused, left), metrics = behind_a_busy_worker(batching, queue_up)
    assert metrics.get_sample_value("handvox_batch_size_sum", {"model": "depth"}) == pytest.approx(1 + 4)
    assert blank.hands == []
    assert isinstance(refused, BadCameraError)
    for result, request in ((right, requests[0]), (left, requests[3])):
        np.testing.assert_array_equal(
            result.hands[0].vertices, estimator.estimate(*request, mesh=True).hands[0].vertices
        )


def test_streams_take_turns_with_a_crowd_of_single_requests(estimator):
    ran = []

    async def queue_up(scheduler):
        runs = (scheduler.run(estimator, job(partial(ran.append, name)), in_stream=name.isupper()) for name in "abcdXY")
        return [*map(asyncio.ensure_future, runs)]

    behind_a_busy_worker(estimator, queue_up)
    assert "".join(ran) == "XaYbcd"


@pytest.mark.parametrize("options", [Options(mesh=True, registration="nrga"), Options(model="paper")])
def test_slow_work_leaves_the_workers_free(depth, camera, options):
    async def main():
        service, release = Service(Settings(workers=1, model=["depth", "paper"])), threading.Event()
        slow = service.estimate(lambda: release.wait() and Frame(0 * depth, camera=camera), options)
        waiting = asyncio.ensure_future(slow)
        await asyncio.sleep(0)
        result = await asyncio.wait_for(service.estimate(lambda: Frame(depth, camera=camera), Options()), 120)
        release.set()
        return result, await waiting

    assert [len(result.hands) for result in asyncio.run(main())] == [1, 0]


def test_a_silent_caller_holds_the_intake_for_one_turn_only():
    async def main():
        intake = Intake(0.01)
        silent = asyncio.ensure_future(intake.receive(asyncio.Event().wait))
        await asyncio.sleep(0)
        message = await intake.receive(partial(asyncio.sleep, 0, "frame"))
        return message, silent.done()

    assert asyncio.run(main()) == ("frame", False)


def test_a_long_line_that_moves_is_not_let_in_at_once(monkeypatch):
    """On a clock that only the arrivals move, each takes three fifths of the longest wait."""

    async def main():
        intake, now, arriving, most = Intake(1000), [0.0], set(), []
        monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: now[0])

        async def read(number):
            arriving.add(number)
            now[0] += 3
            for _ in range(10):
                await asyncio.sleep(0)
            most.append(len(arriving))
            arriving.remove(number)

        await asyncio.gather(*(intake.receive(partial(read, number)) for number in range(16)))
        return most

    assert asyncio.run(main()) == [1] * 16
