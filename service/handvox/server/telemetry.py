"""Prometheus metrics and JSON logs. Nothing is sent anywhere, and no frame, query or key is logged."""

import logging
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from time import perf_counter

import orjson
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from handvox.errors import HandvoxError
from handvox.pipeline.steps import HOST

log = logging.getLogger("handvox")
_SECONDS = (0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.066, 0.133, 0.25, 0.5, 1, 2)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().encode(errors="replace").decode(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


def log_as_json() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


def request_id(offered: object) -> str:
    """The caller's own id, if it is short and plain, or a new one."""
    return (
        offered if isinstance(offered, str) and re.fullmatch(r"[\w.:-]{1,64}", offered, re.ASCII) else uuid.uuid4().hex
    )


class Telemetry:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter(
            "handvox_requests", "Requests and streams that ended.", ["transport", "outcome"], registry=own
        )
        self.frames = Counter("handvox_frames", "Frames answered.", ["outcome"], registry=own)
        self.skipped = Counter("handvox_skipped_frames", "Frames that a newer one replaced.", registry=own)
        self.hands = Counter("handvox_hands", "Hands found.", registry=own)
        self.streams = Gauge("handvox_streams", "Open streams.", registry=own)
        self.workers = Gauge("handvox_workers", "Frames that can be worked on at once.", registry=own)
        for transport in ("rest", "websocket", "grpc", "grpc_stream"):  # so that an alert sees a first fault as a rise
            self.requests.labels(transport, HandvoxError.code)
        self.queue = Histogram(
            "handvox_queue_seconds", "Time that work waited for a worker.", buckets=_SECONDS, registry=own
        )
        self._stages = Histogram(
            "handvox_stage_seconds", "Time of one call.", ["stage"], buckets=_SECONDS, registry=own
        )
        self._batches = Histogram(
            "handvox_batch_size", "Frames worked on in step.", buckets=(1, 2, 4, 8, 16, 32), registry=own
        )

    def observe(self, stage: str, seconds: float, frames: int) -> None:
        self._stages.labels(stage).observe(seconds)
        if stage == HOST:
            self._batches.observe(frames)

    @contextmanager
    def request(self, transport: str, own_id: str) -> Iterator[None]:
        """Count and log one request or stream when it ends. A fault of ours leaves as an error without details."""
        started, outcome, fields = perf_counter(), "cancelled", {"request_id": own_id, "transport": transport}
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
