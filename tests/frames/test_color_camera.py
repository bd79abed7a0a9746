import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handvox import Camera, ColorCamera
from handvox.errors import BadCameraError
from handvox.frames.lens import lens_of
from handvox.v1 import hand_service_pb2 as pb
from handvox.wire import proto
from handvox.wire.query import sort_values

POSE = np.eye(4)
POSE[:3] = np.c_[Rotation.from_rotvec([0.1, -0.02, 0.03]).as_matrix(), [-0.032, 0.002, 0.004]]
DEPTH = {"fx": 476, "fy": 476, "cx": 319.5, "cy": 239.5}
COLOR = {"fx": 90, "fy": 91, "cx": 64, "cy": 35, "width": 128, "height": 72, "depth_to_color": POSE.tolist()}
TILTED = (0.1, -0.2, 0.002, -0.003, 0.05, 0.02, -0.1, 0.03, 0.004, -0.002, 0.003, 0.001, 0.02, -0.03)


@pytest.mark.parametrize("distortion", [None, TILTED[:5], TILTED[:8], TILTED])
def test_points_on_a_pixels_ray_project_to_that_pixel(distortion):
    rays = lens_of(Camera(90, 91, 64, 35, distortion=distortion), 128, 72).rays
    in_color = np.dstack([rays, np.ones((72, 128))]) * np.random.default_rng(0).uniform(0.2, 2, (72, 128, 1))
    pixels = ColorCamera(**COLOR, distortion=distortion).project((in_color - POSE[:3, 3]) @ POSE[:3, :3])
    np.testing.assert_allclose(pixels, np.dstack(np.indices((72, 128))[::-1]), atol=0.03)


def test_a_point_far_outside_the_view_is_not_folded_into_the_picture():
    camera = ColorCamera(**COLOR | {"depth_to_color": np.eye(4)}, distortion=(0.1, -0.2, 0, 0))
    columns = camera.project(np.c_[np.linspace(0, 9, 200), np.zeros(200), np.ones(200)])[:, 0]
    assert (np.diff(columns) > 0).all()


def test_a_scaled_picture_is_matched_and_another_shape_refused():
    camera, points = ColorCamera(**COLOR), np.array([[0.1, -0.05, 0.6]])
    np.testing.assert_allclose(camera.for_picture(256, 144).project(points) + 0.5, 2 * (camera.project(points) + 0.5))
    with pytest.raises(BadCameraError, match="128x72 pictures, but this one is 128x96"):
        camera.for_picture(128, 96)


def test_a_file_a_query_and_a_message_carry_the_colour_camera(tmp_path):
    color = COLOR | {"distortion": TILTED[:8]}
    (tmp_path / "camera.json").write_text(json.dumps(DEPTH | {"color": color}))
    loaded = Camera.load(tmp_path / "camera.json")
    proto.fill(message := pb.Camera(), loaded)
    (query,) = sort_values([*DEPTH.items(), ("color", json.dumps(color))], Camera)
    for camera in (loaded, proto.read_camera(message), Camera(**query)):
        assert (camera.fx, camera.width, camera.distortion) == (476, None, None)
        np.testing.assert_equal(vars(camera.color), color)


@pytest.mark.parametrize(
    ("color", "words"),
    [
        (COLOR | {"width": None}, "colour camera has no width"),
        (COLOR | {"fx": -1}, "colour camera: fx must be a positive"),
        (COLOR | {"fx": 0.7, "fy": 0.7}, "focal lengths in pixels"),
        (COLOR | {"depth_to_color": POSE.T}, "depth_to_color must be"),
        (COLOR | {"depth_to_color": np.eye(4) + 15 * np.eye(4, k=3)}, "in metres"),
        (COLOR | {"distortion": [0.1]}, "coefficients"),
        (COLOR | {"coeffs": [0.1, 0, 0, 0]}, "no field 'coeffs'"),
        ("{", "must be an object"),
        (3, "must be an object"),
    ],
)
def test_a_wrong_colour_camera_is_refused(color, words):
    with pytest.raises(BadCameraError, match=words):
        Camera(**DEPTH, color=color)
