"""Recordings bring their colour, paired by time and placed by their own calibration."""

import json
import time
from fractions import Fraction
from itertools import islice

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imagecodecs import zstd_encode
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from handvox import Camera, read_frames
from handvox.cli.flags import Reading
from handvox.cli.reading import default_model
from handvox.errors import BadCameraError, BadFrameError
from handvox.frames.sources.pairing import Timed, paired
from handvox.frames.sources.realsense import has_color, realsense_frames
from handvox.frames.sources.ros_images import color_of
from support import encoded

STORE = get_typestore(Stores.ROS2_JAZZY)
STORE.register(
    get_types_from_msg("float64[9] rotation\nfloat64[3] translation", "realsense2_camera_msgs/msg/Extrinsics")
)
DEPTH, COLOR = "/camera/depth/image_raw", "/camera/color/image_raw"
ORANGE = (200, 120, 40)
PICTURE = np.full((18, 32, 3), ORANGE, np.uint8)


def pose(turn, shift):
    return np.r_[np.c_[Rotation.from_rotvec(turn).as_matrix(), shift], [[0, 0, 0, 1]]]


POSE = pose([0.1, 0.2, 0.3], [0.015, 0.002, 0.003])


def message(kind, *values):
    package, name = kind.split("/")
    return STORE.types[f"{package}/msg/{name}"](*values)


def header(frame, seconds=0):
    return message("std_msgs/Header", message("builtin_interfaces/Time", *divmod(round(seconds * 1e9), 10**9)), frame)


def image(pixels, encoding, frame="", seconds=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view("u1"), ((0, 0), (0, 4)))
    return message(
        "sensor_msgs/Image", header(frame, seconds), *pixels.shape[:2], encoding, 0, rows.shape[1], rows.ravel()
    )


def compressed(form, data):
    return message("sensor_msgs/CompressedImage", header(""), form, np.frombuffer(data, "u1"))


def info(focal, width, height):
    k = np.array([focal, 0, width / 2, 0, focal, height / 2, 0, 0, 1])
    lens = "plumb_bob", np.array([0.1, 0, 0, 0, 0]), k, np.zeros(9), np.zeros(12)
    roi = message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return [message("sensor_msgs/CameraInfo", header(""), height, width, *lens, 0, 0, roi)]


def link(parent, child, matrix):
    shift = message("geometry_msgs/Vector3", *matrix[:3, 3])
    turn = message("geometry_msgs/Quaternion", *Rotation.from_matrix(matrix[:3, :3]).as_quat())
    transform = message("geometry_msgs/Transform", shift, turn)
    return message("tf2_msgs/TFMessage", [message("geometry_msgs/TransformStamped", header(parent), child, transform)])


def write_bag(folder, more, depth=DEPTH, depth_frame="depth", without=None):
    """Three depth frames. The second has no picture near it, and each picture is stored after its depth."""
    topics = {
        depth: [image(np.full((12, 16), 500, "u2"), "16UC1", depth_frame, seconds) for seconds in (7, 7.1, 7.2)],
        depth.replace("image_raw", "camera_info"): info(20, 16, 12),
        COLOR: [image(PICTURE + i, "rgb8", "/color", seconds) for i, seconds in enumerate((6.985, 7.005, 7.19))],
        "/camera/color/camera_info": info(40, 32, 18),
        "/camera/depth/image_colorized": [image(PICTURE * 0, "rgb8", "depth", 7)],
        "/another/color/image_raw": [image(PICTURE * 0, "rgb8", "another", 7)],
    }
    with rosbag2.Writer(folder / "clip", version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        for topic, each in (topics | more).items():
            if topic != without:
                connection = writer.add_connection(topic, each[0].__msgtype__, typestore=STORE)
                for index, one in enumerate(each):
                    writer.write(
                        connection, index + 1 + 2 * (topic == COLOR), STORE.serialize_cdr(one, one.__msgtype__)
                    )
    return folder / "clip"


MOUNT, OPTICAL = pose([0.5, 0, -1], [1, 2, 3]), pose([-1.2, 1.2, -1.2], [0, 0, 0])
TREE = [
    link("base", "depth", MOUNT),
    link("base", "housing", MOUNT @ np.linalg.inv(OPTICAL @ POSE)),
    link("/housing", "color", OPTICAL),
]
EXTRINSICS = message("realsense2_camera_msgs/Extrinsics", POSE[:3, :3].T.ravel(), POSE[:3, 3].copy())


@pytest.mark.parametrize(
    ("more", "options", "expected"),
    [
        ({"/tf_static": TREE}, {}, POSE),
        ({"/camera/extrinsics/depth_to_color": [EXTRINSICS]}, {}, POSE),
        ({"/tf_static": TREE}, {"depth_frame": "color"}, np.eye(4)),
        ({}, {"depth": "/camera/aligned_depth_to_color/image_raw", "depth_frame": ""}, np.eye(4)),
    ],
)
def test_a_ros_bag_brings_its_colour_and_its_pose(tmp_path, more, options, expected):
    path = write_bag(tmp_path, more, **options)
    for camera in (None, Camera(21, 21, 8, 6)):
        first, second, third = read_frames(path, camera, color=True)
        np.testing.assert_array_equal([first.color, third.color], [PICTURE + 1, PICTURE + 2])
        np.testing.assert_allclose(first.camera.color.depth_to_color, expected, atol=1e-9)
        assert (first.camera.color.fx, first.camera.color.distortion[0], second.color) == (40, 0.1, None)
    assert default_model(path, Reading()) == "rgbd"
    assert all(frame.color is None for frame in read_frames(path))


@pytest.mark.parametrize(
    ("more", "without", "words"),
    [
        ({}, None, "does not say where its camera is"),
        ({"/tf_static": [link("color", "ring", POSE), link("ring", "color", POSE)]}, None, "does not say where"),
        ({"/tf_static": TREE}, "/camera/color/camera_info", "no camera_info"),
    ],
)
def test_colour_that_cannot_be_placed_is_refused_or_left(tmp_path, more, without, words):
    path = write_bag(tmp_path, more, without=without)
    with pytest.raises(BadCameraError, match=words):
        list(read_frames(path, color=True))
    assert default_model(path, Reading()) == "depth"
    assert len(list(read_frames(path))) == 3


def test_the_depth_in_false_colours_is_not_its_colour(tmp_path):
    path = write_bag(tmp_path, {"/another/color/image_raw": info(40, 32, 18)}, without=COLOR)
    assert [frame.color for frame in read_frames(path, color=True)] == [None] * 3


LUMA_AND_CHROMA = np.tile(np.array([[132, 81], [132, 169]], "u1"), (18, 16, 1))  # ORANGE, in BT.601


@pytest.mark.parametrize(
    "sent",
    [
        image(PICTURE, "rgb8"),
        image(PICTURE[..., ::-1], "bgr8"),
        image(np.dstack([PICTURE[..., ::-1], np.zeros((18, 32), "u1")]), "bgra8"),
        image(LUMA_AND_CHROMA, "yuv422_yuy2"),
        image(LUMA_AND_CHROMA[..., ::-1], "yuv422"),
        image(np.tile(np.array([[120, 200], [40, 120]], "u1"), (9, 16)), "bayer_grbg8"),
        compressed("jpeg", encoded(PICTURE, "JPEG")),
        compressed("rgb8; png compressed bgr8", encoded(PICTURE)),
        compressed("rgb8; png compressed rgb8", encoded(PICTURE[..., ::-1])),
        compressed("YUYV; zstd; 32x18 step=64", zstd_encode(LUMA_AND_CHROMA.tobytes())),
    ],
    ids=lambda sent: getattr(sent, "encoding", None) or sent.format,
)
def test_each_encoding_gives_red_green_and_blue(sent):
    np.testing.assert_allclose(color_of(sent).astype(int), PICTURE, atol=3)


@pytest.mark.parametrize("data", [b"", b"not zstd", zstd_encode(bytes(100)), zstd_encode(bytes(10**6))])
def test_compressed_colour_of_the_wrong_length_is_refused(data):
    with pytest.raises(BadFrameError):
        color_of(compressed("YUYV; zstd; 32x18 step=64", data))


@given(st.sets(st.integers(0, 400), max_size=25), st.sets(st.integers(0, 400), max_size=25), st.integers(-200, 200))
def test_each_depth_gets_the_nearest_picture_however_late_that_is_stored(depths_ms, pictures_ms, lag_ms):
    stored = sorted(
        [(ms, True, ms) for ms in depths_ms] + [(ms + 0.25 + lag_ms, False, ms + 0.25) for ms in pictures_ms]
    )
    pairs = list(paired((Timed(ms / 1000, is_depth, ms) for _, is_depth, ms in stored), has_color=True))
    assert [depth for depth, _ in pairs] == sorted(depths_ms)
    for depth, picture in pairs:
        apart, nearest = min(((abs(ms + 0.25 - depth), ms + 0.25) for ms in pictures_ms), default=(99, None))
        assert picture == (nearest if apart <= 20 else None)


def test_a_recording_that_breaks_off_gives_the_depth_before_the_break():
    def images():
        yield Timed(1, True, "depth")
        raise EOFError

    pairs = paired(images(), has_color=True)
    assert next(pairs) == ("depth", None)
    with pytest.raises(EOFError):
        next(pairs)


def record_with_the_sdk(rs, path):
    """The colour of each instant arrives 30 ms after its depth."""
    device, streams = rs.software_device(), []
    for kind, form, pixels in (
        (rs.stream.depth, rs.format.z16, np.full((12, 16, 1), 500, "u2")),
        (rs.stream.color, rs.format.rgb8, PICTURE),
    ):
        sensor, lens, video = device.add_sensor(kind.name), rs.intrinsics(), rs.video_stream()
        video.height, video.width = lens.height, lens.width = pixels.shape[:2]
        lens.fx, lens.fy, lens.ppx, lens.ppy = lens.width, lens.width, lens.width / 2, lens.height / 2
        lens.model, lens.coeffs = rs.distortion.inverse_brown_conrady, [0.125 * len(streams), 0, 0, 0, 0]
        video.type, video.fmt, video.intrinsics, video.bpp = kind, form, lens, pixels[0, 0].nbytes
        video.uid, video.fps = len(streams), 30
        streams.append((sensor, sensor.add_video_stream(video), pixels))
    streams[0][0].add_read_only_option(rs.option.depth_units, 0.001)
    extrinsics = rs.extrinsics()
    extrinsics.rotation, extrinsics.translation = POSE[:3, :3].T.ravel().tolist(), POSE[:3, 3].tolist()
    streams[0][1].register_extrinsics_to(streams[1][1], extrinsics)
    recorder = rs.recorder(str(path), device)
    for sensor, profile, _ in streams:
        sensor.open(profile)
        sensor.start(lambda _: None)
    for number in range(4):
        for sensor, profile, pixels in streams:
            frame = rs.software_video_frame()
            frame.pixels, frame.stride, frame.bpp = pixels, pixels[0].nbytes, pixels[0, 0].nbytes
            frame.timestamp, frame.frame_number, frame.depth_units = 1000 + 60 * number, number, 0.001
            frame.profile, frame.domain = profile.as_video_stream_profile(), rs.timestamp_domain.hardware_clock
            sensor.on_video_frame(frame)
            time.sleep(0.03)
    for sensor, *_ in streams:
        sensor.stop()
        sensor.close()
    del recorder


def test_a_recording_by_the_realsense_sdk_is_read_and_played_with_its_colour(tmp_path):
    path = tmp_path / "clip.db3"
    record_with_the_sdk(pytest.importorskip("pyrealsense2", exc_type=ImportError), path)
    assert has_color(path)
    live = realsense_frames(path, color=True)
    played = next(frame for frame in islice(live, 100) if frame.color is not None)
    live.close()
    for frame in (next(read_frames(path, color=True)), played):
        np.testing.assert_array_equal(frame.color, PICTURE)
        np.testing.assert_allclose(frame.camera.color.depth_to_color, POSE, atol=1e-5)
        assert (frame.camera.color.fx, frame.camera.color.distortion[0]) == (32, 0.125)


@pytest.mark.parametrize(("codec", "form"), [("mjpeg", "yuvj422p"), ("rawvideo", "yuyv422")])
def test_an_azure_kinect_file_brings_its_colour(tmp_path, codec, form):
    def camera(purpose, fx, fy, matrix):
        place = {"Rotation": matrix[:3, :3].ravel().tolist(), "Translation": matrix[:3, 3].tolist()}
        return {"Purpose": purpose, "Intrinsics": {"ModelParameters": [0.5, 0.5, fx, fy, *[0] * 10]}, "Rt": place}

    cameras = [camera("PurposeDepth", 0.5, 0.5, np.eye(4)), camera("PurposePhotoVideo", 0.48, 0.64, POSE)]
    with av.open(tmp_path / "clip.mkv", "w") as file:
        colors = file.add_stream(codec, 10, width=128, height=72, pix_fmt=form)
        depths = file.add_stream("ffv1", 10, width=320, height=288, pix_fmt="gray16le")
        colors.metadata["title"], depths.metadata["title"] = "COLOR", "DEPTH"
        calibration = json.dumps({"CalibrationInformation": {"Cameras": cameras}})
        file.add_attachment("calibration.json", "application/octet-stream", calibration.encode())
        for track, pixels, name, tenths in (
            (depths, np.full((288, 320), 500, "u2"), "gray16le", (0, 1)),
            (colors, np.full((72, 128, 3), ORANGE, "u1"), "rgb24", (1,)),
        ):
            for tenth in tenths:
                frame = av.VideoFrame.from_ndarray(pixels, name)
                frame.pts, frame.time_base = tenth, Fraction(1, 10)
                file.mux(track.encode(frame))
            file.mux(track.encode())
    first, second = read_frames(tmp_path / "clip.mkv", color=True)
    own = second.camera.color
    assert (first.color, second.timestamp, default_model(tmp_path / "clip.mkv", Reading())) == (None, 0.1, "rgbd")
    assert (own.fx, own.fy, own.cx, own.cy) == pytest.approx((61.44, 61.44, 63.5, 35.5))
    np.testing.assert_allclose(own.depth_to_color, POSE)
    np.testing.assert_allclose(second.color[36, 64], ORANGE, atol=6)  # to YUV and back


def test_real_recordings_bring_their_colour_cameras(real_data):
    (azure,) = read_frames(real_data / "formats/azure_kinect.mkv", color=True)
    assert (azure.color.shape, azure.camera.color.cy) == ((720, 1280, 3), pytest.approx(365.85, abs=0.01))
    # Its one picture is 0.1 s from either frame. The pose is the one that the SDK reads.
    first, second = read_frames(real_data / "formats/realsense.bag", color=True)
    assert (first.color, second.color) == (None, None)
    np.testing.assert_allclose(
        first.camera.color.depth_to_color[0], [0.999863, -0.01031, 0.012926, 0.014311], atol=1e-6
    )
