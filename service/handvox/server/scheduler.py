"""The one queue behind all transports, and the threads that work it off."""

import asyncio
import heapq
import itertools
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter

from handvox.backends.base import Backend
from handvox.pipeline.steps import Steps, run_together
from handvox.result import Result
from handvox.server.telemetry import Telemetry

_BOOKED_SHARE = 0.85  # of the workers' time


@dataclass(order=True)
class _Job:
    since: float
    order: int
    backend: Backend = field(compare=False)
    steps: Steps[Result] = field(compare=False)
    future: asyncio.Future[Result] = field(compare=False)
    queued: float = field(compare=False, default_factory=perf_counter)


class Scheduler:
    """Serves whoever has gone longest without a turn. Callers bound the queue: each holds one job at most."""

    def __init__(self, workers: int, telemetry: Telemetry) -> None:
        self._telemetry, self._order = telemetry, itertools.count()
        self._jobs: list[_Job] = []
        self._usual_frame_s = self._next_turn = 0.0
        self._changed, self._closed = threading.Condition(), False
        self._workers = [threading.Thread(target=self._work, name=f"worker-{i}", daemon=True) for i in range(workers)]
        for worker in self._workers:
            worker.start()

    async def run(self, backend: Backend, steps: Steps[Result], last_turn: float | None = None) -> Result:
        """`steps` start on a worker. Cancelling the caller takes a waiting job out of the queue."""
        future = asyncio.get_running_loop().create_future()
        job = _Job(last_turn or perf_counter(), next(self._order), backend, steps, future)
        with self._changed:
            heapq.heappush(self._jobs, job)
            self._changed.notify()
        try:
            return await job.future
        except asyncio.CancelledError:
            with self._changed, suppress(ValueError):
                self._jobs.remove(job)
                heapq.heapify(self._jobs)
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
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()

    def _work(self) -> None:
        while self._serve_batch():
            pass

    def _serve_batch(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._closed)
            if self._closed:
                return False
            batch = [heapq.heappop(self._jobs)]
            backend = batch[0].backend
            while self._jobs and self._jobs[0].backend is backend and len(batch) < backend.batch_size:
                batch.append(heapq.heappop(self._jobs))
        started = perf_counter()
        for job in batch:
            self._telemetry.queue.observe(started - job.queued)
        try:
            outcomes = run_together(backend, [job.steps for job in batch], self._telemetry.observe)
        except Exception as error:
            outcomes = [error] * len(batch)
        self._usual_frame_s += 0.03 * (min((perf_counter() - started) / len(batch), 0.1) - self._usual_frame_s)
        for job, outcome in zip(batch, outcomes, strict=True):
            job.future.get_loop().call_soon_threadsafe(_settle, job.future, outcome)
        return True


def _settle(future: asyncio.Future[Result], outcome: Result | Exception) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
