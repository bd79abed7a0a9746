import struct
from contextlib import suppress
from itertools import takewhile
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from handvox import Camera, read_frames
from handvox.errors import BadCameraError, BadFrameError, BadOptionError
from handvox.frames.sources.ros_images import depth_of
from support import encoded

PIXELS = np.arange(500, 692, dtype=np.uint16).reshape(12, 16)
PIXELS[3:5, 2:] = 0
DEPTH, COLOUR = "/camera/depth/image_raw", "/camera/color/image_raw"
INFOS = {"/camera/color/camera_info": 99, "/camera/depth/camera_info": 20}


def rvl(values):
    numbers, last, rest = [], 0, values.ravel().tolist()
    while rest:
        zeros = [*takewhile(lambda value: not value, rest)]
        run = [*takewhile(bool, rest[len(zeros) :])]
        steps = np.diff([last, *run]).tolist()
        numbers += [len(zeros), len(run), *(2 * step if step >= 0 else -2 * step - 1 for step in steps)]
        last, rest = [last, *run][-1], rest[len(zeros + run) :]
    digits = "".join(f"{int(d) + 8 * (i < len(f'{n:o}') - 1):x}" for n in numbers for i, d in enumerate(f"{n:o}"[::-1]))
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4")
    return struct.pack("<II", *values.shape[::-1]) + words.astype("<u4").tobytes()


INVERSE = np.where(PIXELS, np.rint(10100 / (PIXELS.clip(1) / 1000) - 1009), 0).astype("u2")
COMPRESSED = {
    "16UC1; compressedDepth png": bytes(12) + encoded(PIXELS),
    "16UC1; compressedDepth rvl": bytes(12) + rvl(PIXELS),
    "32FC1; compressedDepth png": struct.pack("<iff", 0, 10100, -1009) + encoded(INVERSE),
    "png": encoded(PIXELS),
}


def write_bag(folder, kind, images=None, infos=INFOS, texts=None, tail=b""):
    """`images` gives each topic's encoding or compressed format, and `infos` each one's focal length."""
    ros1 = kind == "bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST)
    make, path = store.types, folder / ("clip.bag" if ros1 else "clip")
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    writer = rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    if kind == "db3":
        writer.set_compression(rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD)

    def header(second):
        return make["std_msgs/msg/Header"](*[0][:ros1], make["builtin_interfaces/msg/Time"](second, 250_000_000), "")

    def image(form, second):
        if form in COMPRESSED:
            return make["sensor_msgs/msg/CompressedImage"](header(second), form, np.frombuffer(COMPRESSED[form], "u1"))
        padded = np.pad(PIXELS, ((0, 0), (0, 2))).view("u1").ravel()
        return make["sensor_msgs/msg/Image"](header(second), 12, 16, form, 0, 36, padded)

    def write(topic, messages, after=b""):
        connection = writer.add_connection(topic, messages[0].__msgtype__, typestore=store)
        for index, message in enumerate(messages):
            data = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, message.__msgtype__)
            writer.write(connection, index + 1, bytes(data) + after)

    with writer:
        for topic, form in (images or {DEPTH: "16UC1"}).items():
            write(topic, [image(form, second) for second in (7, 8)], tail)
        for topic, focal in infos.items():
            k, roi = (
                np.array([focal, 0, 8, 0, focal, 6, 0, 0, 1.0]),
                make["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False),
            )
            info = header(7), 12, 16, "plumb_bob", np.array([0.1, 0, 0, 0, 0]), k, np.zeros(9), np.zeros(12), 0, 0, roi
            write(topic, [make["sensor_msgs/msg/CameraInfo"](*info)])
        for topic, value in (texts or {}).items():
            write(topic, [make["std_msgs/msg/String" if isinstance(value, str) else "std_msgs/msg/Float32"](value)])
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
    path = write_bag(tmp_path, "mcap", {DEPTH: "16UC1", "/other/depth/image_raw": "16UC1"})
    with pytest.raises(BadOptionError, match="/other/depth/image_raw"):
        list(read_frames(path))
    assert len(list(read_frames(path, topic="/camera/depth/image_raw"))) == 2


def test_the_colour_cameras_calibration_is_never_used_for_depth(tmp_path):
    with pytest.raises(BadCameraError, match="no camera_info"):
        list(read_frames(write_bag(tmp_path, "db3", infos={"/camera/color/camera_info": 99})))


@pytest.mark.parametrize("form", COMPRESSED)
def test_compressed_depth_is_chosen_over_raw_colour_and_decoded(tmp_path, form):
    frame, _ = read_frames(write_bag(tmp_path, "mcap", {COLOUR: "rgb8", f"{DEPTH}/compressedDepth": form}))
    np.testing.assert_allclose(frame.depth * (1000 if form.startswith("32F") else 1), PIXELS, atol=0.05)
    assert frame.camera.fx == 20


@given(st.binary(max_size=60))
def test_any_bytes_as_rvl_are_a_frame_or_a_refusal(data):
    image = SimpleNamespace(
        format="16UC1; compressedDepth rvl", data=np.frombuffer(bytes(12) + rvl(PIXELS)[:8] + data, "u1")
    )
    with suppress(BadFrameError):
        assert depth_of(image).shape == PIXELS.shape


@pytest.mark.parametrize(
    ("topic", "infos", "focal"),
    [
        ("/camera/depth_image", {"/camera/rgb_info": 99, "/camera/ir_info": 50, "/camera/depth_camera_info": 20}, 20),
        ("/camera/aligned_depth_to_color/image_raw", INFOS, 99),
    ],
)
def test_depth_takes_the_camera_that_it_is_seen_through(tmp_path, topic, infos, focal):
    path = write_bag(tmp_path, "bag", {topic: "16UC1"}, infos).rename(tmp_path / "CLIP.BAG")
    assert next(read_frames(path)).camera.fx == focal
    assert len(list(read_frames(tmp_path))) == 2


@pytest.mark.parametrize("kind", ["bag", "db3"])
def test_recent_realsense_recordings_bring_their_unit_and_lens(tmp_path, kind):
    stream, unit = "/device_0/sensor_0/Depth_0", "/device_0/sensor_0/option/Depth_Units/value"
    if kind == "bag":
        path = write_bag(
            tmp_path,
            kind,
            {f"{stream}/image/data": "mono16"},
            {f"{stream}/info/camera_info": 20},
            {unit: 0.00025},
            bytes(4),
        )
    else:
        lens = "width=16;height=12;fx=20;ppx=8;fy=20;ppy=6;model=Inverse Brown Conrady;coeffs=0.1,0,0,0,0"
        images = {f"{stream}/image/data/compressedDepth": "16UC1; compressedDepth png"}
        path = write_bag(tmp_path, kind, images, {}, {unit: "0.000250", f"{stream}/camera_info": lens})
    own, given = (next(read_frames(path, camera)) for camera in (None, Camera(21, 21, 8, 6)))
    np.testing.assert_array_equal(own.depth, PIXELS)
    assert (own.camera.fx, own.camera.distortion[0], own.camera.depth_unit) == (20, 0.1, 0.00025)
    assert (given.camera.fx, given.camera.depth_unit) == (21, 0.00025)
