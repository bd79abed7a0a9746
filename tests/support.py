"""A real server, the real command, and synthetic frames with known answers."""

import io
import json
import os
import shutil
import subprocess
import sys
import time

import httpx
import numpy as np
import pytest
from PIL import Image

from handvox import Camera
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.clips import PINHOLE, SENSOR, gesture, staged_scene

HANDVOX = [sys.executable, "-m", "handvox"]
INTRINSICS = vars(PINHOLE)
CAMERA = Camera(**INTRINSICS)
CENTRE_M = np.array([-0.1, 0.0, 0.46])


def handvox(*arguments, **options):
    return subprocess.run([*HANDVOX, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def encoded(array, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(array).save(file, kind, **options)
    return file.getvalue()


def staged(centre_m=CENTRE_M, phase=0.0, **options):
    return staged_scene(gesture(phase), np.array(centre_m), **options)


def render(scene, seed=0):
    """Float metres."""
    return capture(np.random.default_rng(seed), scene, sensor=SENSOR).depth.values


def mean_mm(a, b):
    return np.linalg.norm(np.asarray(a) - np.asarray(b), axis=-1).mean() * 1000


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


class Server:
    """`handvox serve` on free loopback ports."""

    def __init__(self, folder, *flags, env=None, wait_for="ready", stdout=None):
        self._log = folder / f"server-{time.monotonic_ns()}.log"
        with self._log.open("w") as log:
            command = [*HANDVOX, "serve", "--http-port", "0", "--grpc-port", "0", *map(str, flags)]
            env = os.environ | {"HANDVOX_PROCESSES": "1"} | (env or {})  # whatever this machine's size
            self.process = subprocess.Popen(command, stdout=stdout, stderr=log, env=env)
        line = until(lambda: self.logged(wait_for))[0]
        self.url, self.grpc = line["http"], line["grpc"]
        self.ws = self.url.replace("http", "ws", 1)
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait(30)

    @property
    def log(self):
        return self._log.read_text()

    def logged(self, message):
        found = [line for line in lines(self.log.rpartition("\n")[0]) if line["message"] == message]
        assert found or self.process.poll() is None, self.log
        return found

    def metric(self, name):
        rows = self.http.get("/metrics").text.splitlines()
        return sum(float(row.rpartition(" ")[2]) for row in rows if row.startswith((f"{name} ", f"{name}{{")))
