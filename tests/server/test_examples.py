import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest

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


def test_csharp(server, hand, tmp_path):
    program = tmp_path / "client.exe"
    output(tool("mcs"), "-r:System.Runtime.Serialization", f"-out:{program}", EXAMPLES / "HandvoxClient.cs")
    side, hand_id, _, *wrist = output(
        tool("mono"), program, f"{server.ws}/v1/track?{urlencode(INTRINSICS)}", FRAME
    ).split()
    assert (side, hand_id) == ("right", "0")
    assert list(map(float, wrist)) == pytest.approx(hand.joints[0] * (1, -1, 1), abs=1e-5)
