import json
from itertools import islice

import av
import numpy as np
import OpenEXR
import pytest
import tifffile

from handvox import Camera, read_frames
from handvox.errors import BadFrameError, UnavailableError
from handvox.frames.sources.realsense import realsense_frames
from support import encoded

SMALL = Camera(20, 20, 8, 6)
PIXELS = np.arange(500, 692, dtype=np.uint16).reshape(12, 16)


def folder_of(folder, *names):
    (folder / "camera.json").write_text(json.dumps(SMALL.given()))
    for name in names:
        (folder / name).write_bytes(encoded(PIXELS))
    return folder


def test_a_folder_is_read_in_natural_order_without_other_files(tmp_path):
    folder_of(tmp_path, "f10.png", "f2.PNG", "f1.png", "._f1.png", "f1_overlay.png", "notes.txt")
    frames = list(read_frames(tmp_path, fps=20))
    assert [(f.source, f.timestamp) for f in frames] == [("f1.png", 0), ("f2.PNG", 0.05), ("f10.png", 0.1)]
    assert frames[0].camera.fx == 20


def test_frames_named_by_time_are_in_time_order(tmp_path):
    assert [f.source for f in read_frames(folder_of(tmp_path, "1.5.png", "1.25.png"))] == ["1.25.png", "1.5.png"]


@pytest.mark.parametrize("text", ["1.5\n2\n", "\ufeff# seconds\r\n1.5\r\n\r\n2", "2 depth/b.png\n1.5,a.png\n"])
def test_timestamps_from_a_file(tmp_path, text):
    (folder_of(tmp_path, "a.png", "b.png") / "timestamps.txt").write_bytes(text.encode())
    assert [frame.timestamp for frame in read_frames(tmp_path)] == [1.5, 2]


@pytest.mark.parametrize(
    "text", ["1.5\n", "1\n2\n3\n", "1,5\n2,0\n", "1 a.png\n2 c.png\n", "1771194691910\n1771194691943", "0\n33\n"]
)
def test_timestamps_that_do_not_fit_are_refused(tmp_path, text):
    (folder_of(tmp_path, "a.png", "b.png") / "timestamps.txt").write_text(text)
    with pytest.raises(BadFrameError, match=r"timestamps\.txt"):
        read_frames(tmp_path)


def test_exr_takes_the_depth_channel_and_refuses_colour(tmp_path):
    metres = (PIXELS / 1000).astype("f4")
    for name, channels in {"z": {"Z": metres, "R": metres * 2}, "colour": {"R": metres, "G": metres * 2}}.items():
        OpenEXR.File({}, channels).write(str(tmp_path / f"{name}.exr"))
    np.testing.assert_array_equal(next(read_frames(tmp_path / "z.exr", SMALL)).depth, metres)
    with pytest.raises(BadFrameError, match="no metric depth"):
        next(read_frames(tmp_path / "colour.exr", SMALL))


@pytest.mark.parametrize("name", ["a.npy", "a.NPZ", "a.tif"])
def test_a_stack_is_so_many_frames(tmp_path, name):
    stack = np.stack([PIXELS, PIXELS + 1])
    with (folder_of(tmp_path) / name).open("wb") as file:
        {"a.npy": np.save, "a.NPZ": np.savez, "a.tif": tifffile.imwrite}[name](file, stack)
    frames = list(read_frames(tmp_path, fps=10))
    assert [(f.source, f.timestamp) for f in frames] == [(f"{name}#0", 0), (f"{name}#1", 0.1)]
    np.testing.assert_array_equal([frame.depth for frame in frames], stack)


def test_a_folder_passes_over_colour_and_calibration_beside_its_depth(tmp_path):
    folder_of(tmp_path, "1_depth.png", "1_color.png", "1_ir.png", "K.npy", "2_depth_to_color.png")
    assert [frame.source for frame in read_frames(tmp_path)] == ["1_depth.png", "2_depth_to_color.png"]


@pytest.mark.parametrize("listed", [False, True])
def test_a_tum_folder_with_its_list_or_without(tmp_path, listed):
    (tmp_path / "depth").mkdir()
    folder_of(tmp_path, "depth/10.5.png")
    if listed:
        (tmp_path / "depth.txt").write_text("# timestamp filename\n10.5 depth/10.5.png\n")
    assert [(f.source, f.timestamp, f.camera.fx) for f in read_frames(tmp_path)] == [
        ("10.5.png", listed * 10.5 or None, 20)
    ]


def test_a_video_gives_its_frames_and_their_times(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as video:
        track = video.add_stream("mpeg4", 10, width=32, height=16)
        for grey in (50, 200):
            video.mux(track.encode(av.VideoFrame.from_ndarray(np.full((16, 32, 3), grey, "u1"))))
        video.mux(track.encode())
    frames = list(read_frames(tmp_path / "a.mp4", pictures=True))
    assert [(frame.timestamp, frame.color.shape) for frame in frames] == [(0, (16, 32, 3)), (0.1, (16, 32, 3))]
    assert [frame.color.mean() for frame in frames] == pytest.approx([50, 200], abs=4)


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a.db3", "a.mkv", "a.exr"])
def test_a_corrupt_recording_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"not a recording" * 20)
    with pytest.raises(BadFrameError):
        list(read_frames(tmp_path / name, SMALL))


@pytest.mark.parametrize(
    ("name", "count", "shape", "fx", "cx", "timestamp"),
    [
        ("realsense.bag", 2, (480, 640), 390.43, 331.39, 360.815),
        ("azure_kinect.mkv", 1, (576, 640), 504.61, 332.78, 0.464),
        ("realsense_viewer_Depth.raw", 1, (480, 640), 600.86, 319.61, 1771194691.911),
    ],
)
def test_real_recordings(real_data, estimator, name, count, shape, fx, cx, timestamp):
    frames = list(read_frames(real_data / "formats" / name))
    first = frames[0]
    assert (len(frames), first.depth.shape) == (count, shape)
    assert (first.camera.fx, first.camera.cx, first.timestamp) == pytest.approx((fx, cx, timestamp), abs=0.01)
    assert 0.3 < np.median(first.depth[first.depth > 0]) * (first.camera.depth_unit or 0.001) < 5
    assert estimator.estimate(first).timestamp == first.timestamp


def test_a_real_exr(real_data):
    (frame,) = read_frames(real_data / "formats/metres_float16.exr", Camera(921, 921, 642, 359))
    assert frame.depth.shape == (720, 1280)
    assert 0.3 < np.nanmedian(frame.depth.astype(float)) < 2


def test_the_live_reader_on_a_recording_that_the_sdk_plays(real_data):
    pytest.importorskip("pyrealsense2", exc_type=ImportError)
    path = real_data / "formats/realsense.bag"
    frames = realsense_frames(path)
    (live,) = islice(frames, 1)
    frames.close()
    assert (live.camera.fx, live.camera.depth_unit) == pytest.approx((390.43, 0.001), rel=1e-4)
    assert any(np.array_equal(live.depth, frame.depth) for frame in read_frames(path))


def test_a_playback_that_cannot_start_is_a_plain_refusal(tmp_path):
    with pytest.raises(UnavailableError, match=r"RealSense|realsense"):
        next(realsense_frames(tmp_path / "missing.bag"))
