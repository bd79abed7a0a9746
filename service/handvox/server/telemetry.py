"""Prometheus metrics, and each request's line in the log. Nothing is sent anywhere."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from handvox.backends.timed import HOST
from handvox.errors import HandvoxError
from handvox.server.logs import log, trace_fields
from handvox.server.processes import METRICS_FOLDER

_SECONDS = (0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.066, 0.133, 0.25, 0.5, 1, 2)


class _AllProcesses(Collector):
    """The usual metrics of a process, summed over those that keep their own in this folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def collect(self) -> Iterator[Metric]:
        pids = [path.stem.rpartition("_")[2] for path in self._folder.glob("counter_*.db")]
        each = [list(ProcessCollector(pid=partial(str, pid), registry=None).collect()) for pid in pids]
        for alike in zip(*filter(None, each), strict=False):
            combined = min if alike[0].name == "process_start_time_seconds" else sum
            alike[0].samples[0] = alike[0].samples[0]._replace(value=combined(own.samples[0].value for own in alike))
            yield alike[0]


class Telemetry:
    def __init__(self, models: Iterable[str] = ()) -> None:
        self.registry = own = CollectorRegistry()
        if folder := os.environ.get(METRICS_FOLDER):
            self.registry = CollectorRegistry()
            MultiProcessCollector(self.registry, folder)  # type: ignore[no-untyped-call]
            self.registry.register(_AllProcesses(Path(folder)))
        else:
            ProcessCollector(registry=own)
        self.requests = Counter(
            "handvox_requests", "Requests and streams that ended.", ["transport", "outcome"], registry=own
        )
        self.frames = Counter("handvox_frames", "Frames answered.", ["model", "outcome"], registry=own)
        self.skipped = Counter("handvox_skipped_frames", "Frames that a newer one replaced.", ["model"], registry=own)
        self.hands = Counter("handvox_hands", "Hands found.", ["model"], registry=own)
        self.streams = Gauge("handvox_streams", "Open streams.", registry=own, multiprocess_mode="sum")
        self.workers = Gauge(
            "handvox_workers", "Frames that can be worked on at once.", registry=own, multiprocess_mode="sum"
        )
        for transport in ("rest", "websocket", "grpc", "grpc_stream"):  # so that an alert sees a first fault as a rise
            self.requests.labels(transport, HandvoxError.code)
        for model in models:
            self.skipped.labels(model)
            self.hands.labels(model)
        self.queue = Histogram(
            "handvox_queue_seconds", "Time that work waited for a worker.", ["model"], buckets=_SECONDS, registry=own
        )
        stages = Histogram(
            "handvox_stage_seconds", "Time of one call.", ["model", "stage"], buckets=_SECONDS, registry=own
        )
        self._stage = cache(stages.labels)
        self._batches = Histogram(
            "handvox_batch_size", "Frames worked on in step.", ["model"], buckets=(1, 2, 4, 8, 16, 32), registry=own
        )

    def observe(self, model: str, stage: str, seconds: float, frames: int) -> None:
        self._stage(model, stage).observe(seconds)
        if stage == HOST:
            self._batches.labels(model).observe(frames)

    @contextmanager
    def request(self, transport: str, own_id: str, traceparent: object) -> Iterator[None]:
        """Count and log one request or stream when it ends. A fault of ours leaves as an error without details."""
        started, outcome = perf_counter(), "cancelled"
        fields = {"request_id": own_id, **trace_fields(traceparent), "transport": transport}
        try:
            yield
            outcome = "ok"
        except HandvoxError as error:
            outcome = error.code
            raise
        except ConnectionError:
            raise
        except Exception as error:
            outcome = HandvoxError.code
            log.exception("request failed", extra={"fields": fields})
            raise HandvoxError(f"the server failed; its log has the details under request {own_id}") from error
        finally:
            self.requests.labels(transport, outcome).inc()
            milliseconds = round((perf_counter() - started) * 1000, 2)
            log.info("request", extra={"fields": {**fields, "outcome": outcome, "ms": milliseconds}})
