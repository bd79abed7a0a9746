"""JSON logs. No frame, query or key is logged."""

import logging
import os
import re
import ssl
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from datetime import UTC, datetime

import grpc
import orjson

log = logging.getLogger("handvox")
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_STANDARD_ERROR = 2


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


def _is_not_a_departure(record: logging.LogRecord) -> bool:
    """gRPC logs an error if a caller leaves just as the call's status is being sent, which is nobody's fault."""
    return not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))


def log_as_json() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_not_a_departure)
    log.setLevel(logging.INFO)


def request_id(offered: object) -> str:
    """The caller's own id, if it is short and plain, or a new one."""
    return (
        offered if isinstance(offered, str) and re.fullmatch(r"[\w.:-]{1,64}", offered, re.ASCII) else uuid.uuid4().hex
    )


def trace_fields(traceparent: object) -> dict[str, str]:
    """What a request's log line takes from its W3C `traceparent`. A malformed one gives nothing."""
    match = _TRACEPARENT.fullmatch(traceparent) if isinstance(traceparent, str) else None
    return {"traceparent": match[0], "trace_id": match[1]} if match else {}


def _log_failed_handshake(port: str, reason: str) -> None:
    log.warning("TLS handshake failed", extra={"fields": {"port": port, "reason": reason}})


class LoggedHandshakes(ssl.SSLObject):
    """The event loop closes a connection whose handshake fails, and tells nobody."""

    def do_handshake(self) -> None:
        try:
            super().do_handshake()
        except ssl.SSLError as error:
            if error.errno == ssl.SSL_ERROR_SSL:  # and not a wait for more bytes, or a caller that left
                _log_failed_handshake("http", error.reason)
            raise


@contextmanager
def native_output_logged() -> Iterator[None]:
    """gRPC's core writes its failed handshakes straight to standard error as text, and has no hook for them.

    Inside, that descriptor is a pipe whose lines are logged, and `sys.stderr` is the real one.
    """

    def relay() -> None:
        with os.fdopen(reader, errors="replace") as lines:
            for line in map(str.strip, lines):
                if "Handshake failed" in line:
                    _log_failed_handshake("grpc", line.partition("OPENSSL_internal:")[2].partition(":")[0] or line)
                elif line:
                    log.warning(line)

    (reader, writer), real = os.pipe(), os.dup(_STANDARD_ERROR)
    os.dup2(writer, _STANDARD_ERROR)
    os.close(writer)
    relaying = threading.Thread(target=relay, name="native-output", daemon=True)
    try:
        with redirect_stderr(os.fdopen(real, "w", 1, errors="backslashreplace", closefd=False)):
            log_as_json()
            relaying.start()
            yield
    finally:
        os.dup2(real, _STANDARD_ERROR)
        relaying.join(1)
