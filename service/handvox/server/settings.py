"""The server's settings. Each is a flag of `handvox serve`, and a variable named HANDVOX_ and its name in capitals.

Typer reads both. pydantic-settings would only do that again, and its import would add 0.19 s to every command.
"""

import math
import sys
from dataclasses import dataclass, field
from pathlib import Path

from handvox.errors import BadOptionError
from handvox.options import check_api_key, described
from handvox.system.cores import default_workers, quota_bytes, usable_cores

_POSITIVE = ("processes", "workers", "max_body_mib", "max_streams", "max_queue", "idle_timeout", "drain_timeout")
_CORES_A_PROCESS = 2  # about 30% of a served frame's time holds Python's lock
_BYTES_A_PROCESS = 2**30
_SHARES_PORTS = sys.platform == "linux"  # elsewhere, one listener would get every connection


@dataclass(frozen=True)
class Settings:
    host: str = described("127.0.0.1", "The address to listen on. 0.0.0.0 opens the server to the network.")
    http_port: int = described(8000, "For REST, WebSocket, metrics and the viewer. 0 picks a free port.")
    grpc_port: int = described(50051, "For gRPC. 0 picks a free port.")
    model: list[str] | None = described(
        None, "A shipped model or a bundle's folder. Repeat for several. Default: depth, color and rgbd."
    )
    backend: str = described("auto", "auto, cpu, cpu-fp32, cuda, onnx-cuda, tensorrt or torch.")
    processes: int | None = described(
        None, "That share the ports, on Linux. Default: one for every 2 cores, or one with --workers or a GPU."
    )
    workers: int | None = described(None, "Frames that each process works on at once. Default: its share of the cores.")
    api_key: list[str] | None = field(
        default=None,
        repr=False,
        metadata={"description": "Require this key of callers. Repeat to accept several; in the variable, one a line."},
    )
    tls_cert: Path | None = described(None, "A PEM certificate chain. With --tls-key, both ports speak TLS only.")
    tls_key: Path | None = described(None, "The certificate's PEM private key.")
    allow_origin: list[str] | None = described(None, "Let pages from this origin call the server. Repeatable.")
    max_body_mib: float = described(64, "The largest frame or message.")
    max_streams: int = described(64, "Streams open at once in each process, over gRPC and WebSocket together.")
    max_queue: int = described(64, "Single requests held at once in each process. More are refused.")
    idle_timeout: float = described(60, "Seconds after which a stream or upload that makes no progress is closed.")
    drain_delay: float = described(
        0, "Seconds that it goes on serving, unready, after SIGTERM, so that a balancer can react."
    )
    drain_timeout: float = described(10, "Seconds that work in progress gets to finish after that.")

    def __post_init__(self) -> None:
        for name in _POSITIVE:
            if (value := getattr(self, name)) is not None and not 0 < value < 1e9:
                raise BadOptionError(f"--{name.replace('_', '-')} must be positive, not {value}")
        if (self.processes or 1) > 1 and not _SHARES_PORTS:
            raise BadOptionError("--processes needs Linux; here, start several servers behind a balancer")
        if not 0 <= self.drain_delay < 1e9:
            raise BadOptionError(f"--drain-delay must be 0 or more, not {self.drain_delay}")
        if self.max_body_mib > 64:
            raise BadOptionError("--max-body-mib can be at most 64, the limit of any frame")
        if not (0 <= self.http_port < 65536 and 0 <= self.grpc_port < 65536):
            raise BadOptionError("a port must be from 0 to 65535")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise BadOptionError("give both --tls-cert and --tls-key, or neither")
        if isinstance(self.api_key, str):  # whose every letter would pass for a key
            object.__setattr__(self, "api_key", [self.api_key])
        for key in self.api_key or ():
            check_api_key(key)

    @property
    def process_count(self) -> int:
        by_cores = _SHARES_PORTS and self.workers is None and self.backend in ("auto", "cpu", "cpu-fp32")
        most = min(math.ceil(usable_cores() / _CORES_A_PROCESS), max(quota_bytes() / _BYTES_A_PROCESS, 1))
        return self.processes or (int(most) if by_cores else 1)

    @property
    def worker_count(self) -> int:
        return self.workers or min(math.ceil(usable_cores() / self.process_count), default_workers())

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mib * 2**20)

    @property
    def origins(self) -> list[str]:
        return [
            origin.strip().rstrip("/") for given in self.allow_origin or () for origin in given.split(",") if origin
        ]
