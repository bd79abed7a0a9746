import json
from itertools import islice

import numpy as np
import OpenEXR
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from handvox import Camera, read_frames
from handvox.errors import BadCameraError, BadFrameError, BadOptionError, UnavailableError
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
    "text", ["1.5\n", "1\n2\n3\n", "1,5\n2,0\n", "1 a.png\n2 c.png\n", "1771194691910\n1771194691943"]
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


def write_bag(folder, kind, topics=("/camera/depth/image_raw",), with_info=True):
    ros1 = kind == "bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST)
    make, path = store.types, folder / ("clip.bag" if ros1 else "clip")
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as bag:

        def header(second):
            return make["std_msgs/msg/Header"](
                *[0][:ros1], make["builtin_interfaces/msg/Time"](second, 250_000_000), ""
            )

        def write(topic, messages):
            connection = bag.add_connection(topic, messages[0].__msgtype__, typestore=store)
            for index, message in enumerate(messages):
                bag.write(
                    connection,
                    index + 1,
                    (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, message.__msgtype__),
                )

        padded = np.pad(PIXELS, ((0, 0), (0, 2))).view("u1").ravel()
        for topic in topics:
            write(topic, [make["sensor_msgs/msg/Image"](header(s), 12, 16, "16UC1", 0, 36, padded) for s in (7, 8)])
        for topic, focal in (("/camera/color/camera_info", 99), ("/camera/depth/camera_info", 20))[: 1 + with_info]:
            k, roi = (
                np.array([focal, 0, 8, 0, focal, 6, 0, 0, 1.0]),
                make["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False),
            )
            info = header(7), 12, 16, "plumb_bob", np.array([0.1, 0, 0, 0, 0]), k, np.zeros(9), np.zeros(12), 0, 0, roi
            write(topic, [make["sensor_msgs/msg/CameraInfo"](*info)])
    return path


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
def test_a_ros_bag_brings_its_calibration_and_clock(tmp_path, kind):
    path = write_bag(tmp_path, kind)
    for source in (path, *path.glob(f"*.{kind}")):
        frames = list(read_frames(source))
        assert [frame.timestamp for frame in frames] == [7.25, 8.25]
        assert (frames[0].camera.fx, frames[0].camera.distortion[0]) == (20, 0.1)
        np.testing.assert_array_equal(frames[1].depth, PIXELS)


def test_a_bag_with_two_depth_topics_needs_a_choice(tmp_path):
    path = write_bag(tmp_path, "mcap", ("/camera/depth/image_raw", "/other/depth/image_raw"))
    with pytest.raises(BadOptionError, match="/other/depth/image_raw"):
        list(read_frames(path))
    assert len(list(read_frames(path, topic="/camera/depth/image_raw"))) == 2


def test_the_colour_cameras_calibration_is_never_used_for_depth(tmp_path):
    with pytest.raises(BadCameraError, match="no camera_info"):
        list(read_frames(write_bag(tmp_path, "db3", with_info=False)))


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
