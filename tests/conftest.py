import os
import socket
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # torch's idle threads would spin on the other tests' core

import pytest
from hypothesis import settings

from handvox import Client, HandEstimator
from handvox.demo import demo_frame
from support import Server

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: {"models": 0, "server": 1}.get(item.path.parent.name, 2))


@pytest.fixture(scope="session")
def estimator():
    return HandEstimator(threads=1)


@pytest.fixture(scope="session")
def color():
    return HandEstimator("color", threads=1)


@pytest.fixture(scope="session")
def rgbd():
    return HandEstimator("rgbd", threads=1)


@pytest.fixture(scope="session")
def depth():
    return demo_frame()[0]


@pytest.fixture(scope="session")
def camera():
    return demo_frame()[1]


@pytest.fixture(scope="session")
def hand(estimator, depth, camera):
    """The demo frame's hand, with every output."""
    (found,) = estimator.estimate(depth, camera, mesh=True, openxr=True, gestures=True, occupancy=True).hands
    return found


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("server"),
        "--allow-origin",
        "https://app.example",
        "--model",
        "depth",
        "--model",
        "color",
    ) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.grpc) as connected:
        yield connected


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("HANDVOX_REAL_DATA"):
        pytest.skip("HANDVOX_REAL_DATA names no folder of real frames")
    return Path(os.environ["HANDVOX_REAL_DATA"])


@pytest.fixture
def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
