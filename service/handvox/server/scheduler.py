"""The queue behind all transports, and the threads that work it off."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from time import perf_counter

from handvox.backends.timed import TimedBackend
from handvox.estimator import HandEstimator, Request
from handvox.result import Result
from handvox.server.telemetry import Telemetry

_BOOKED_SHARE = 0.75  # of the workers' time


@dataclass(eq=False)
class _Job:
    estimator: HandEstimator
    prepare: Callable[[], Request]
    future: asyncio.Future[Result]
    queued: float = field(default_factory=perf_counter)


class Scheduler:
    """Streams and single requests take turns, and each kind is served in order of arrival.

    Each stream or request holds one job at most, which makes that fair and bounded.
    """

    def __init__(self, workers: int, telemetry: Telemetry, name: str = "worker") -> None:
        self._telemetry = telemetry
        self._streamed, self._single = deque[_Job](), deque[_Job]()
        self._turns = deque([self._streamed, self._single])
        self._usual_frame_s = self._next_turn = 0.0
        self._lock, self._closed = threading.Lock(), False
        self._idle: list[SimpleQueue[None]] = []  # the last to rest wakes first, since its core's cache is warm
        self._workers = [threading.Thread(target=self._work, name=f"{name}-{i}", daemon=True) for i in range(workers)]
        for worker in self._workers:
            worker.start()

    async def run(self, estimator: HandEstimator, prepare: Callable[[], Request], *, in_stream: bool = False) -> Result:
        """`prepare` decodes the frame, on a worker. Cancelling the caller takes a waiting job out of the queue."""
        future = asyncio.get_running_loop().create_future()
        job, jobs = _Job(estimator, prepare, future), self._streamed if in_stream else self._single
        with self._lock:
            jobs.append(job)
            if self._idle:
                self._idle.pop().put(None)
        try:
            return await job.future
        except asyncio.CancelledError:
            with self._lock, suppress(ValueError):
                jobs.remove(job)
            raise

    def book_turn(self, streams: int) -> float:
        """Seconds until a stream's next frame would find a worker free.

        Turns are handed out evenly, so an overloaded server's queue forms at the senders, where frames do not age.
        """
        now, spacing_s = perf_counter(), self._usual_frame_s / len(self._workers) / _BOOKED_SHARE
        turn = min(max(self._next_turn, now), now + (streams - 1) * spacing_s)
        self._next_turn = turn + spacing_s
        return turn - now

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for alarm in self._idle:
                alarm.put(None)
        for worker in self._workers:
            worker.join()

    def _work(self) -> None:
        alarm = SimpleQueue[None]()
        while True:
            with self._lock:
                if self._closed:
                    return
                if not (batch := self._next_batch()):
                    self._idle.append(alarm)
            if batch:
                self._serve(batch)
                batch.clear()  # which frees its frames
            else:
                alarm.get()

    def _next_batch(self) -> list[_Job]:
        batch: list[_Job] = []
        while jobs := next(filter(None, self._turns), None):
            if batch and (
                jobs[0].estimator is not batch[0].estimator or len(batch) == jobs[0].estimator.backend.batch_size
            ):
                break
            batch.append(jobs.popleft())
            if jobs is self._turns[0]:
                self._turns.rotate()
        return batch

    def _serve(self, batch: list[_Job]) -> None:
        started, estimator = perf_counter(), batch[0].estimator
        requests: dict[_Job, Request] = {}
        outcomes: dict[_Job, Result | Exception] = {}
        model = estimator.bundle.name
        with TimedBackend(estimator.backend, partial(self._telemetry.observe, model), len(batch)) as backend:
            for job in batch:
                self._telemetry.queue.labels(model).observe(started - job.queued)
                try:
                    requests[job] = job.prepare()
                except Exception as error:
                    outcomes[job] = error
            try:
                outcomes |= zip(requests, estimator.answer_all([*requests.values()], backend), strict=True)
            except Exception as error:
                outcomes |= dict.fromkeys(requests, error)
        self._usual_frame_s += 0.03 * (min((perf_counter() - started) / len(batch), 0.1) - self._usual_frame_s)
        for job in batch:
            job.future.get_loop().call_soon_threadsafe(_settle, job.future, outcomes[job])


def _settle(future: asyncio.Future[Result], outcome: Result | Exception) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
