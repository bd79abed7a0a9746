"""More processes on the same ports, since Python's share of each frame keeps one from using many cores.

`multiprocessing` would hand them their settings as a pickle, and the server unpickles nothing.
"""

import asyncio
import json
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from handvox.errors import UnavailableError
from handvox.server.settings import Settings

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # prometheus_client reads this variable when it is imported
_FOLLOW = "from handvox.server.main import follow; follow()"


@contextmanager
def shared_metrics(settings: Settings) -> Iterator[None]:
    """Several processes keep their metrics in files, so that any of them can report the sums."""
    if settings.process_count == 1:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="handvox-metrics-") as folder:
        os.environ[METRICS_FOLDER] = folder
        yield


def with_unused_ports(settings: Settings) -> Settings:
    """Ports that nobody holds. Once they are open to sharing, another server that has them would go unnoticed."""
    with listener(settings, "http") as http, listener(settings, "grpc") as grpc:
        return replace(settings, http_port=http.getsockname()[1], grpc_port=grpc.getsockname()[1])


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listener(settings: Settings, kind: str, *, shared: bool = False) -> socket.socket:
    """`kind` is http or grpc."""
    host, port = settings.host, getattr(settings, f"{kind}_port")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, reuse_port=shared)
    except OSError as error:
        raise UnavailableError(
            f"cannot listen on {host_and_port(host, port)} ({error.strerror}); choose another --{kind}-port"
        ) from None


class Followers:
    """The processes after the first. Each drains when its standard input closes, so none outlives the first."""

    def __init__(self, settings: Settings, leave: Callable[[], None]) -> None:
        """`leave` is called if one of them ends."""
        self._settings, self._leave = settings, leave
        self._processes: list[asyncio.subprocess.Process] = []
        self._endings: list[asyncio.Future[int]] = []

    async def start(self) -> None:
        """Returns once each is ready, or has ended."""
        pipe, settings = asyncio.subprocess.PIPE, replace(self._settings, processes=self._settings.process_count)
        for _ in range(settings.process_count - 1):
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-c", _FOLLOW, stdin=pipe, stdout=pipe, stderr=sys.stderr
            )
            assert process.stdin
            process.stdin.write(json.dumps(vars(settings), default=str).encode() + b"\n")
            self._processes.append(process)
            self._endings.append(asyncio.ensure_future(process.wait()))
            self._endings[-1].add_done_callback(lambda _: self._leave())
        await asyncio.gather(*(process.stdout.readline() for process in self._processes if process.stdout))

    def dismiss(self) -> None:
        for process in self._processes:
            assert process.stdin
            process.stdin.close()

    async def join(self) -> None:
        self.dismiss()
        if failures := [status for status in await asyncio.gather(*self._endings) if status]:
            raise UnavailableError(f"a process of the server ended with status {failures[0]}; start the server again")


def leaders_settings() -> Settings:
    values = json.loads(sys.stdin.buffer.readline())
    return Settings(**values | {name: Path(values[name]) for name in ("tls_cert", "tls_key") if values[name]})


def tell_leader_ready(leave: Callable[[], None]) -> None:
    """`leave` is called on another thread when the first process says so, or is gone."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        leave()

    threading.Thread(target=watch, daemon=True).start()
    print(flush=True)
