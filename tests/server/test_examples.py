import json
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import pytest

from handvox import topology
from handvox.demo import CLIP, FRAME
from support import INTRINSICS, tool

EXAMPLES = Path(__file__).parents[2] / "examples"


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def test_curl(server, hand):
    tool("curl")
    answer = json.loads(output("bash", EXAMPLES / "estimate.sh", FRAME, server.url))
    np.testing.assert_allclose(answer["hands"][0]["joints"], hand.joints, atol=1e-6)


def test_grpcurl_through_reflection(server, hand):
    tool("grpcurl")
    answer = json.loads(output("bash", EXAMPLES / "grpcurl.sh", FRAME, server.grpc))
    np.testing.assert_allclose(answer["result"]["hands"][0]["joints"], hand.joints.ravel(), atol=1e-6)


def test_python(server):
    rows = output(sys.executable, EXAMPLES / "track.py", CLIP, server.grpc).splitlines()
    assert len(rows) == 1 + len(list(CLIP.glob("*.png")))
    assert rows[2].startswith("0.0333,0,right,")


@pytest.mark.parametrize(("side", "thumb_sign"), [("right", 1), ("left", -1)])
def test_retargeting_gets_joints_in_the_wrists_own_axes(side, thumb_sign):
    wrist_local = runpy.run_path(str(EXAMPLES / "retarget.py"))["wrist_local"]
    rest = topology().side(side).joints.copy()
    rest[8, 2] -= 0.05  # the index fingertip, towards the camera that the palm faces
    local, moved = (wrist_local(SimpleNamespace(side=side, joints=each)) for each in (rest, rest[:, [1, 2, 0]] + 1))
    np.testing.assert_allclose(moved, local, atol=1e-5)
    np.testing.assert_allclose(local[[0, 9]], [[0, 0, 0], [0, 0, np.linalg.norm(rest[9])]], atol=1e-6)
    assert local[8, 0] > 0.04
    assert local[4, 1] * thumb_sign > 0.03


def test_csharp(server, hand, tmp_path):
    program = tmp_path / "client.exe"
    output(tool("mcs"), "-r:System.Runtime.Serialization", f"-out:{program}", EXAMPLES / "HandvoxClient.cs")
    side, hand_id, _, *wrist = output(
        tool("mono"), program, f"{server.ws}/v1/track?{urlencode(INTRINSICS)}", FRAME
    ).split()
    assert (side, hand_id) == ("right", "0")
    assert list(map(float, wrist)) == pytest.approx(hand.joints[0] * (1, -1, 1), abs=1e-5)
