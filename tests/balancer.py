"""Real replicas behind a real Traefik, with the files in deploy/."""

import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from support import Server, tool, until

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def answer(url, **parameters):
    with suppress(httpx.TransportError):
        response = httpx.get(url, params=parameters, trust_env=False)
        return response if response.is_success else None


@contextmanager
def balanced(folder):
    """Two replicas, and Traefik's HTTP and gRPC addresses."""
    http, grpc, traefik = free_address(), free_address(), tool("traefik")
    with ExitStack() as stack:
        replicas = [stack.enter_context(Server(folder, "--drain-delay", 2, "--workers", 1)) for _ in range(2)]
        settings = dict(re.findall(r"(?m)^(\w+)=(.*)", (DEPLOY / "traefik/settings.env").read_text())) | {
            "TRAEFIK_ENTRYPOINTS_HTTP_ADDRESS": http,
            "TRAEFIK_ENTRYPOINTS_GRPC_ADDRESS": grpc,
            "TRAEFIK_PROVIDERS_FILE_FILENAME": str(DEPLOY / "traefik/routes.yml"),
            "HANDVOX_HTTP_REPLICAS": " ".join(each.url.removeprefix("http://") for each in replicas),
            "HANDVOX_GRPC_REPLICAS": " ".join(each.grpc for each in replicas),
        }
        stack.enter_context(running([traefik], env=settings, cwd=folder))
        until(lambda: answer(f"http://{http}/readyz"))
        yield replicas, f"http://{http}", grpc
