import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handvox import Camera
from handvox.errors import BadCameraError, HandvoxError
from handvox.frames.camera_files import parse_camera

FILES = {
    "json": '{"fx": 476, "fy": 475.5, "cx": 319.5, "cy": 239.5}',
    "json from Windows": '\ufeff{\r\n"FX": "476", "fy": 4.755e2,\r\n\t"cx": 319.5, "cy": 239.5\r\n}\r\n',
    "open3d": '{"width": 640, "height": 480, "intrinsic_matrix": [476, 0, 0, 0, 475.5, 0, 319.5, 239.5, 1]}',
    "ros file": "image_width: 640\nimage_height: 480\ncamera_matrix:\n  rows: 3\n  cols: 3\n"
    "  data: [476, 0, 319.5, 0, 475.5, 239.5, 0, 0, 1]\ndistortion_model: plumb_bob\n"
    "distortion_coefficients:\n  data: [0, 0, 0, 0, 0]\n",
    "ros echo": "header:\n  frame_id: depth\nheight: 480\nwidth: 640\nD: []\n"
    "K: [476, 0, 319.5, 0, 475.5, 239.5, 0, 0, 1]\n---\n",
    "savetxt": "# K: depth\n4.76e+02 0 3.195e+02\n0 475.5 239.5\n0 0 1\n",
    "printed": "[[476.  0. 319.5]\n [0. 475.5 239.5]\n [0. 0. 1.]]",
    "commas": "476,0,319.5\r\n0,475.5,239.5\r\n0,0,1",
}


@pytest.mark.parametrize("kind", FILES)
def test_each_file_gives_the_same_camera(tmp_path, kind):
    (tmp_path / "camera").write_bytes(FILES[kind].encode())
    camera = Camera.load(tmp_path / "camera")
    assert (camera.fx, camera.fy, camera.cx, camera.cy, camera.distortion) == (476, 475.5, 319.5, 239.5, None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"fx": 476, "fy": 476}', "no cx, cy"),
        ('{"fx": 476, "fy": 476, "cx": 320, "cy": 240, "depth_scale": 8000}', "unknown camera field 'depth_scale'"),
        ('{"fx": NaN, "fy": 476, "cx": 320, "cy": 240}', "fx must be a positive number"),
        ('{"fx": 476, "fy": 476, "cx": 320, "cy": 240, "mirrored": "false"}', "true or false"),
        ('{"fx": 476, "fy": 476, "cx": 320, "cy": 240,}', "cannot be parsed"),
        ("476 0 0\n0 476 0\n320 240 1", "transposing"),
        ("476,5 0 320\n0 476,5 240\n0 0 1", "9 numbers"),
        (FILES["ros file"].replace("plumb_bob", "equidistant").replace("[0, 0, 0, 0, 0]", "[0.1, 0, 0, 0]"), "rays"),
        ("a: &a [1]\nK: [*a, *a]", "aliases"),
        ("# fx fy cx cy\n", "is empty"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "camera").write_text(text)
    with pytest.raises(BadCameraError, match=words):
        Camera.load(tmp_path / "camera")


@pytest.mark.parametrize("kind", FILES)
@given(st.integers(0, 200), st.integers(0, 12), st.text('0-.,:[]{}"\n aK#', max_size=4))
def test_an_edited_file_is_a_camera_or_a_refusal(kind, place, length, insert):
    text = FILES[kind][:place] + insert + FILES[kind][place + length :]
    with contextlib.suppress(HandvoxError):
        assert Camera.of(parse_camera(text.encode(), None)).fx > 0


@pytest.mark.parametrize(
    ("camera", "words"),
    [
        (Camera(0.74, 0.99, 0.5, 0.5), "focal lengths in pixels"),
        (Camera(921, 921, 640, 360), "far from the middle"),
        (Camera(238, 238, 160, 120), "far from the middle"),
        (Camera(238, 238, 160, 120, width=640, height=480), "far from the middle"),
        (Camera(476, 476, 320, 240, width=848, height=480), "848x480"),
        (Camera(rays=np.ones((48, 64, 2))), "64x48"),
    ],
)
def test_intrinsics_of_another_frame_are_refused(camera, words):
    with pytest.raises(BadCameraError, match=words):
        camera.check_fits(640, 480)


@pytest.mark.parametrize("pose", [np.eye(4) * 2, np.diag([1, 1, -1, 1]), np.eye(4) + np.eye(4, k=-3), np.eye(3)])
def test_a_pose_that_is_not_rigid_is_refused(pose):
    with pytest.raises(BadCameraError, match="camera_to_world"):
        Camera(476, 476, 320, 240, camera_to_world=pose)
