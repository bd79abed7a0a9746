import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from handvox import Camera
from handvox.errors import BadCameraError, HandvoxError
from handvox.frames.calibration import Calibration
from handvox.frames.camera_files import parse_calibration
from handvox.frames.lens import lens_of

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
    "four numbers": "476 475.5 319.5 239.5",
    "a table": "fx;fy;cx;cy\r\n476;475.5;319.5;239.5\r\n",
    "by column": "476 0 0\n0 475.5 0\n319.5 239.5 1",
    "scannet": "476 0 319.5 0\n0 475.5 239.5 0\n0 0 1 0\n0 0 0 1",
    "scannet's scene": "colorWidth = 1296\ndepthWidth = 640\ndepthHeight = 480\nfx_color = 1170\nfx_depth = 476\n"
    "fy_depth = 475.5\nmx_depth = 319.5\nmy_depth = 239.5\n",
    "realsense": '{"color": {"fx": 600, "fy": 600, "ppx": 320, "ppy": 240}, "serial": "1", "depth": {"fx": 476, '
    '"fy": 475.5, "ppx": 319.5, "ppy": 239.5, "model": "distortion.none", "coeffs": [0, 0, 0, 0, 0]}}',
    "realsense printed": "[ 640x480  p[319.5 239.5]  f[476 475.5]  Brown Conrady [0 0 0 0 0] ]",
    "opencv yaml": "%YAML:1.0\n---\ncamera_matrix: !!opencv-matrix\n   rows: 3\n   cols: 3\n   dt: d\n"
    "   data: [ 476., 0., 3.195e+02, 0., 475.5,\n       239.5, 0., 0., 1. ]\navg_reprojection_error: 0.2\n",
    "opencv xml": '<?xml version="1.0"?>\n<opencv_storage><Camera_Matrix type_id="opencv-matrix"><rows>3</rows>'
    "<data>476. 0. 319.5 0. 475.5\n 239.5 0. 0. 1.</data></Camera_Matrix></opencv_storage>",
    "kalibr": "cam0:\n  intrinsics: [600, 600, 320, 240]\n  rostopic: /color/image\ncam1:\n  camera_model: pinhole\n"
    "  intrinsics: [476, 475.5, 319.5, 239.5]\n  resolution: [640, 480]\n  rostopic: /depth/image\n",
    "orb-slam": '%YAML:1.0\nCamera.type: "PinHole"\nCamera1.fx: 476.0\nCamera1.fy: 475.5\nCamera1.cx: 319.5\n'
    "Camera1.cy: 239.5\nCamera1.k1: 0.0\nCamera.RGB: 1\nORBextractor.scaleFactor: 1.2\n",
    "bop": json.dumps(
        {frame: {"cam_K": [476, 0, 319.5, 0, 475.5, 239.5, 0, 0, 1], "depth_scale": 1} for frame in "12"}
    ),
    "binned": "width: 1400\nheight: 1000\nk: [952, 0, 699, 0, 951, 499, 0, 0, 1]\nbinning_x: 2\nbinning_y: 2\n"
    "roi: {x_offset: 60, y_offset: 20, width: 1280, height: 960}",
    "oak": "k: [0, 0, 0, 0, 0, 0, 0, 0, 0]\np: [476, 0, 319.5, 9, 0, 475.5, 239.5, 0, 0, 0, 1, 0]",
    "lost message": "A message was lost!!!\n\ttotal count change:1\n\ttotal count: 1---\n"
    "k: [476, 0, 319.5, 0, 475.5, 239.5, 0, 0, 1]\n---",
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
        ('{"fx": 476, "fy": 476, "cx": 320, "cy": 240, "dpeth_unit": 0.0001}', "unknown camera field 'dpeth_unit'"),
        ('{"K": [476, 0, 320, 0, 476, 240, 0, 0, 1], "flip_x": true}', "unknown camera field 'flip_x'"),
        ('{"fx": 476, "fy": 476, "cx": 320, "cy": 240, "depth_scale": 50}', "unclear"),
        ('{"fx": 476, "fy": 476, "cx": 320, "cy": 240, "ppx": 300}', "two names"),
        ('{"fx": 476, "fy": 476, "cx": 320, "cy": 240, "depth_unit": 0.001, "depth_scale": 4000}', "differ"),
        ("cam0:\n intrinsics: [476, 476, 320, 240]\ncam1:\n intrinsics: [470, 470, 320, 240]", "cam0, cam1"),
        ("k: [.nan, 0, 1, 0, 1, 1, 0, 0, 1]", "NaN"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
        ('{"fx": NaN, "fy": 476, "cx": 320, "cy": 240}', "fx holds NaN"),
        ('{"fx": 476, "fy": 476, "cx": 320, "cy": 240, "mirrored": "false"}', "true or false"),
        ('{"fx": 476, "fy": 476, "cx": 320, "cy": 240,}', "cannot be parsed"),
        ("476 9 320\n0 476 240\n0 0 1", "skew"),
        ("476,5 0 320\n0 476,5 240\n0 0 1", "9 numbers"),
        (FILES["ros file"].replace("plumb_bob", "double_sphere").replace("[0, 0, 0, 0, 0]", "[0.1, 0, 0, 0]"), "rays"),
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
        assert Camera(**Calibration(parse_calibration(text.encode())).fields((640, 480))).fx > 0


@pytest.mark.parametrize(
    ("camera", "words"),
    [
        (Camera(0.74, 0.99, 0.5, 0.5), "focal lengths in pixels"),
        (Camera(421, 421, 424, 240), "far from the middle"),
        (Camera(460, 460, 320, 180), "far from the middle"),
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


K = [476, 0, 319.5, 0, 475.5, 239.5, 0, 0, 1]


def loaded(folder, values, size=None):
    (folder / "camera.json").write_text(json.dumps(values))
    return Camera.load(folder / "camera.json", size)


@pytest.mark.parametrize("lens", [{"K": K}, {"camera_matrix": {"data": K}}, {"depth": {"intrinsics": K}}])
def test_fields_beside_a_matrix_are_applied(tmp_path, lens):
    pose, extras = (np.eye(4) + np.eye(4, k=3)).tolist(), {"mirrored": True, "is_range": True, "max_depth": 2}
    camera = loaded(
        tmp_path, lens | extras | {"camera_to_world": pose, "distortion": [0.1, 0, 0, 0], "depth_scale": 8000}
    )
    assert extras.items() <= camera.given().items()
    assert (camera.camera_to_world.tolist(), camera.distortion[0], camera.depth_unit) == (pose, 0.1, 0.000125)


@pytest.mark.parametrize(("scale", "unit_m"), [(0.00025, 0.00025), (0.1, 0.0001), (1, None), (5000, 0.0002)])
def test_each_tools_depth_scale(tmp_path, scale, unit_m):
    assert loaded(tmp_path, {"K": K, "depth_scale": scale}).depth_unit == unit_m


def test_numpy_files(tmp_path):
    np.save(tmp_path / "k.npy", np.reshape(K, (3, 3)))
    np.savez(tmp_path / "k.npz", mtx=np.reshape(K, (3, 3)), dist=[[0.1, 0, 0, 0, 0]])
    assert (Camera.load(tmp_path / "k.npy").fy, Camera.load(tmp_path / "k.npz").distortion[0]) == (475.5, 0.1)


def test_the_frames_size_chooses_the_mode(tmp_path):
    modes = {
        f"rectified.{mode}.{name}": str(value // (mode + 1))
        for mode in range(2)
        for name, value in {"fx": 476, "fy": 476, "ppx": 320, "ppy": 240, "width": 640, "height": 480}.items()
    }
    assert [loaded(tmp_path, modes, size).fx for size in ((640, 480), (320, 240))] == [476, 238]
    for size, words in ((None, "several cameras"), ((848, 480), "848x480")):
        with pytest.raises(BadCameraError, match=words):
            loaded(tmp_path, modes, size)


def test_an_iphones_video_intrinsics_are_scaled_to_its_depth(tmp_path):
    record3d = loaded(
        tmp_path, {"w": 720, "h": 960, "dw": 192, "dh": 256, "K": [750, 0, 0, 0, 750, 0, 359.5, 479.5, 1]}
    )
    stray = loaded(tmp_path, {"K": [1500, 0, 959.5, 0, 1500, 719.5, 0, 0, 1]}, (256, 192))
    assert (*record3d.lens_key[:4], *stray.lens_key[:4]) == pytest.approx(
        (200, 200, 95.5, 127.5, 200, 200, 127.5, 95.5)
    )


def test_an_azure_kinects_depth_lens_is_cut_to_its_mode(tmp_path):
    cameras = [
        {"Purpose": f"CALIBRATION_CameraPurpose{name}", "Intrinsics": {"ModelParameters": [0.5, 0.5, f, f, *[0] * 10]}}
        for name, f in (("PhotoVideo", 0.47), ("Depth", 0.49))
    ]
    camera = loaded(tmp_path, {"CalibrationInformation": {"Cameras": cameras}}, (320, 288))
    assert camera.lens_key[:4] == pytest.approx((250.88, 250.88, 159.5, 165.5))


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("brown_conrady", [0.12, -0.05, 0.003, 0.002, 0.01]),
        ("inverse_brown_conrady", [0.14, 0.03, 0.004, 0.003, 0.09]),
        ("kannala_brandt4", [-0.01, 0.04, -0.04, 0.007, 0]),
        ("kannala_brandt4", [0, 0, 0, 0, 0]),
    ],
)
def test_each_realsense_lens_has_the_sdks_rays(tmp_path, model, coefficients):
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    values, lens = (
        {"width": 64, "height": 48, "fx": 48, "fy": 47, "ppx": 31.2, "ppy": 24.4, "coeffs": coefficients},
        rs.intrinsics(),
    )
    for name, value in (values | {"model": getattr(rs.distortion, model)}).items():
        setattr(lens, name, value)
    expected = [[rs.rs2_deproject_pixel_to_point(lens, [u, v], 1)[:2] for u in range(64)] for v in range(48)]
    rays = lens_of(loaded(tmp_path, values | {"model": str(lens.model)}), 64, 48).rays
    np.testing.assert_allclose(rays, expected, atol=0.002)


def test_an_equidistant_lens_without_coefficients_is_no_pinhole(tmp_path):
    values = {"K": [300, 0, 320, 0, 300, 240, 0, 0, 1], "distortion_model": "equidistant", "D": [0, 0, 0, 0]}
    rays = loaded(tmp_path, values, (640, 480)).rays
    np.testing.assert_allclose(rays[240, 620], (np.tan(1), 0), atol=1e-3)  # 300 pixels out is one radian


def test_thin_prism_and_tilt_follow_opencvs_formula():
    prism, (a, b) = np.array([0.01, -0.02, 0.015, 0.01]), (0.04, -0.06)
    rays = lens_of(Camera(500, 500, 320, 240, distortion=(*[0] * 8, *prism, a, b)), 640, 480).rays[::40, ::40]
    r2 = np.square(rays).sum(-1, keepdims=True)
    turn = Rotation.from_euler("y", -b).as_matrix() @ Rotation.from_euler("x", -a).as_matrix()
    onto = np.array([[turn[2, 2], 0, -turn[0, 2]], [0, turn[2, 2], -turn[1, 2]], [0, 0, 1]])
    tilted = np.dstack([rays + r2 * prism[::2] + r2**2 * prism[1::2], 0 * r2 + 1]) @ (onto @ turn).T
    np.testing.assert_allclose(
        tilted[..., :2] / tilted[..., 2:] * 500 + (320, 240), np.mgrid[:640:40, :480:40].T, atol=0.05
    )


def test_a_scale_in_a_group_and_opencvs_fisheye_flag_are_applied(tmp_path):
    assert loaded(tmp_path, {"K": K, "depth": {"scale": 0.00025}}).depth_unit == 0.00025
    rays = loaded(tmp_path, {"K": K, "fisheye_model": 1}, (640, 480)).rays
    assert rays[240, 0, 0] == pytest.approx(np.tan(-319.5 / 476), abs=1e-4)
