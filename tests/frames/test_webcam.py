"""No test opens a real camera: FFmpeg's test device stands in for the one that each system would open."""

import errno
import os
from contextlib import nullcontext
from itertools import islice
from types import SimpleNamespace

import av
import numpy as np
import pytest

from handvox import read_frames
from handvox.errors import BadOptionError, UnavailableError
from handvox.frames.sources import webcam


def device(name, description, *media):
    return av.DeviceInfo(name, description, False, list(media))


DEVICES = {
    "v4l2": [device("/dev/video10", "Second"), device("/dev/video2", "First")],
    "avfoundation": [
        device("0", "First", "video"),
        device("1", "Second", "video"),
        device("2", "Capture screen 0", "video"),
        device("0", "Microphone", "audio"),
    ],
    "dshow": [device("@mic", "Microphone", "audio"), device("@a", "First", "video"), device("@b", "Second", "video")],
}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Its `failures` are raised by the next opens, and `opened` lists them all."""
    state, real_open = SimpleNamespace(platform="linux", devices=dict(DEVICES), failures=[], opened=[]), av.open

    def open_device(name, mode, format, options):
        state.opened.append((name, format))
        if state.failures:
            raise state.failures.pop()
        return real_open("color=0xC87828:size=64x48:rate=30:duration=0.1,format=yuyv422", mode, format="lavfi")

    monkeypatch.setattr(webcam, "sys", state)
    monkeypatch.setattr(webcam, "_DEVICES", tmp_path)
    monkeypatch.setattr(av, "enumerate_input_devices", lambda name: state.devices[name])
    monkeypatch.setattr(av, "open", open_device)
    return state


@pytest.mark.parametrize(
    ("platform", "second"),
    [("linux", ("/dev/video10", "v4l2")), ("darwin", ("1", "avfoundation")), ("win32", ("video=@b", "dshow"))],
)
def test_each_system_counts_only_its_cameras(machine, platform, second):
    machine.platform = platform
    frames = read_frames("webcam:1", pictures=True)
    for index, frame in enumerate(islice(frames, 3)):
        assert (frame.source, frame.timestamp) == ("webcam:1", pytest.approx(index / 30))
        np.testing.assert_allclose(frame.color, np.full((48, 64, 3), (200, 120, 40)), atol=3)
    assert machine.opened == [second]
    with pytest.raises(UnavailableError, match="Second sends no frames; check its cable"):
        next(frames)
    with pytest.raises(UnavailableError, match=r"has webcam:0 \(First\), webcam:1 \(Second\)$"):
        read_frames("webcam:2", pictures=True)


def test_a_camera_that_lacks_the_first_mode_is_opened_in_another(machine):
    machine.failures = [av.error.OSError(errno.EIO, "Input/output error")]
    assert next(read_frames("webcam", pictures=True)).color.shape == (48, 64, 3)


def test_a_frame_that_is_not_ready_or_is_garbled_does_not_end_the_stream(machine, monkeypatch):
    real = av.open("the stand-in", "r", format="lavfi", options={})
    hiccups = [av.BlockingIOError(errno.EAGAIN, "Try again"), av.InvalidDataError(0, "Invalid data")]

    def decode(video):
        if hiccups:
            raise hiccups.pop()
        return real.decode(video=video)

    monkeypatch.setattr(av, "open", lambda *_, **__: nullcontext(SimpleNamespace(decode=decode)))
    with real:
        assert next(read_frames("webcam", pictures=True)).timestamp == 0


@pytest.mark.parametrize(("platform", "cure"), [("linux", "group video"), ("darwin", "Privacy"), ("win32", "Privacy")])
def test_a_camera_that_does_not_start_names_the_cure(machine, platform, cure):
    machine.platform, machine.failures = platform, [av.error.OSError(errno.EBUSY, "Device or resource busy")] * 3
    with pytest.raises(UnavailableError, match=rf"First did not start \(Device or resource busy\).*{cure}"):
        next(read_frames("webcam", pictures=True))


def test_no_camera_is_told_from_no_permission(machine, tmp_path, monkeypatch):
    machine.devices["v4l2"] = []
    with pytest.raises(UnavailableError, match="no webcam was found"):
        read_frames("webcam", pictures=True)
    (tmp_path / "video0").touch()
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(UnavailableError, match=r"no permission to use .*video0; join the group video"):
        read_frames("webcam", pictures=True)


def test_a_webcam_has_no_depth(machine):
    with pytest.raises(BadOptionError, match="color model"):
        read_frames("webcam")
