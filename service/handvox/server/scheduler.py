"""The one queue behind all transports, and the threads that work it off."""

import asyncio
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from time import perf_counter

from handvox.backends.base import Backend
from handvox.pipeline.steps import Steps, run_together
from handvox.result import Result
from handvox.server.telemetry import Telemetry

_BOOKED_SHARE = 0.75  # of the workers' time


@dataclass(eq=False)
class _Job:
    backend: Backend
    steps: Steps[Result]
    future: asyncio.Future[Result]
    queued: float = field(default_factory=perf_counter)


class Scheduler:
    """First come, first served. Each stream or request holds one job at most, which makes that fair and bounded."""

    def __init__(self, workers: int, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        telemetry.workers.set(workers)
        self._jobs: deque[_Job] = deque()
        self._usual_frame_s = self._next_turn = 0.0
        self._lock, self._closed = threading.Lock(), False
        self._idle: list[SimpleQueue[None]] = []  # the last to rest wakes first, since its core's cache is warm
        self._workers = [threading.Thread(target=self._work, name=f"worker-{i}", daemon=True) for i in range(workers)]
        for worker in self._workers:
            worker.start()

    async def run(self, backend: Backend, steps: Steps[Result]) -> Result:
        """`steps` start on a worker. Cancelling the caller takes a waiting job out of the queue."""
        future = asyncio.get_running_loop().create_future()
        job = _Job(backend, steps, future)
        with self._lock:
            self._jobs.append(job)
            if self._idle:
                self._idle.pop().put(None)
        try:
            return await job.future
        except asyncio.CancelledError:
            with self._lock, suppress(ValueError):
                self._jobs.remove(job)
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
        backend = self._jobs[0].backend if self._jobs else None
        while self._jobs and self._jobs[0].backend is backend and len(batch) < backend.batch_size:
            batch.append(self._jobs.popleft())
        return batch

    def _serve(self, batch: list[_Job]) -> None:
        started, backend = perf_counter(), batch[0].backend
        for job in batch:
            self._telemetry.queue.observe(started - job.queued)
        try:
            outcomes = run_together(backend, [job.steps for job in batch], self._telemetry.observe)
        except Exception as error:
            outcomes = [error] * len(batch)
        self._usual_frame_s += 0.03 * (min((perf_counter() - started) / len(batch), 0.1) - self._usual_frame_s)
        for job, outcome in zip(batch, outcomes, strict=True):
            job.future.get_loop().call_soon_threadsafe(_settle, job.future, outcome)


def _settle(future: asyncio.Future[Result], outcome: Result | Exception) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
