"""With no --model, a command takes the model for what its source holds."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

from handvox import read_frames
from handvox.cli.flags import Reading
from handvox.cli.reading import default_model
from handvox.cli.streaming import Destination, _served_model, play
from handvox.demo import FOLDER, FRAME
from handvox.errors import BadCameraError, BadFrameError, BadOptionError
from handvox.options import Options
from support import encoded, lines

DEPTH = np.full((12, 16), 500, np.uint16)
CAMERA = {"fx": 20, "fy": 20, "cx": 8, "cy": 6}
WIDE = {"fx": 40, "fy": 40, "cx": 16, "cy": 9, "width": 32, "height": 18}
KINDS = {".jpg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP", ".tif": "TIFF"}


def write(folder, depths=(), pictures=(), camera=CAMERA, size=(12, 16)):
    """Each picture is as bright as ten times its place, from 1."""
    files = dict.fromkeys(depths, DEPTH) | {
        name: np.full((*size, 3), 10 * i, "u1") for i, name in enumerate(pictures, 1)
    }
    for name, pixels in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(encoded(pixels, KINDS[Path(name).suffix.lower()]))
    if camera:
        (folder / "camera.json").write_text(json.dumps(camera))
    return folder


def write_video(path):
    with av.open(path, "w") as video:
        track = video.add_stream("mpeg4", 10, width=32, height=16)
        video.mux(track.encode(av.VideoFrame.from_ndarray(np.zeros((16, 32, 3), "u1"))) + track.encode())
    return path


@pytest.mark.parametrize(
    ("depths", "pictures", "paired"),
    [
        (["1.png", "2.png", "3.png"], ["color/3.png", "color/1.jpg", "color/10.jpg"], [2, None, 1]),
        (["depth/1.png", "depth/2.png"], ["rgb/2.jpg", "rgb/1.JPG"], [2, 1]),
        (["depth/depth_1.png"], ["Colour/colour_1.webp"], [1]),
        (["a.depth.png", "b.depth.png"], ["b.color.png", "a.color.jpg"], [2, 1]),
        (["Depth_1.png"], ["RGB_1.bmp"], [1]),
        (["depth/5.100.png", "depth/5.200.png"], ["rgb/5.085.png", "rgb/5.110.png", "rgb/5.230.png"], [2, None]),
        (["1.png"], ["1.jpg"], [None]),
        (["1_depth.png"], ["1_depth_color.jpg", "1_color_overlay.png"], [None]),
    ],
)
def test_a_folders_pictures_are_paired_with_its_frames(tmp_path, depths, pictures, paired):
    frames = list(read_frames(write(tmp_path, depths, pictures), color=True))
    assert [None if frame.color is None else round(frame.color.mean() / 10) for frame in frames] == paired
    for source in (tmp_path, tmp_path / depths[0]):
        assert default_model(source, Reading()) == ("rgbd" if any(paired) else "depth")


def test_a_bad_picture_refuses_its_own_frame_and_only_if_colour_is_read(tmp_path):
    write(tmp_path, ["1.png", "2.png"], ["color/1.jpg", "color/2.jpg"])
    (tmp_path / "color/1.jpg").write_bytes(b"\xff\xd8\xff")
    assert (len(list(read_frames(tmp_path))), default_model(tmp_path, Reading())) == (2, "rgbd")
    with pytest.raises(BadFrameError, match="its picture: "):
        next(read_frames(tmp_path, color=True))


@pytest.mark.parametrize(
    ("camera", "size", "said"),
    [
        (CAMERA, (24, 32), None),
        (CAMERA | {"color": WIDE | {"depth_to_color": np.eye(4).tolist()}}, (36, 64), None),
        ({"depth": CAMERA, "color": {name: 2 * value for name, value in CAMERA.items()}}, (24, 32), None),
        (CAMERA, (18, 32), "pictures are 32x18 and the depth is 16x12"),
        (CAMERA | {"color": WIDE | {"depth_to_color": np.eye(4).tolist()}}, (12, 16), "their camera is 32x18"),
        ({"depth": CAMERA, "color": CAMERA | {"fx": 30, "fy": 30}}, (12, 16), "colour camera but not its pose"),
    ],
)
def test_colour_that_cannot_be_matched_is_left_with_a_note(tmp_path, capsys, camera, size, said):
    write(tmp_path, ["1.png"], ["color/1.jpg"], camera, size)
    assert default_model(tmp_path, Reading()) == ("depth" if said else "rgbd")
    assert said in capsys.readouterr().err if said else not capsys.readouterr().err


def test_a_model_that_nobody_asked_for_refuses_no_frame_for_its_picture(tmp_path):
    write(tmp_path, ["1.png", "2.png", "3.png"], ["color/1.jpg", "color/2.jpg"])
    write(tmp_path, pictures=["color/3.jpg"], size=(9, 16))
    (tmp_path / "color/2.jpg").write_bytes(b"\xff\xd8\xff")
    for model, refused in ((None, [False] * 3), ("rgbd", [False, True, True])):
        out = tmp_path / "out.jsonl"
        play(tmp_path, Reading(), Options(model), Destination(None, False, "auto"), False, None, out, False)
        answered = {row["source"] for row in lines(out.read_text()) if row["model"] == "rgbd" and "error" not in row}
        assert [f"{number}.png" not in answered for number in (1, 2, 3)] == refused


def test_a_realsense_snapshots_colour_is_not_taken_as_aligned(tmp_path):
    write(tmp_path, pictures=["a_Color.png"], camera=None)
    (tmp_path / "a_Depth.raw").write_bytes(DEPTH.tobytes())
    notes = "Format,Z16\nTimestamp (ms),1\nResolution x,16\nResolution y,12\nFx,20\nFy,20\nPPx,8\nPPy,6"
    (tmp_path / "a_Depth_metadata.csv").write_text(notes)
    assert default_model(tmp_path, Reading()) == "depth"
    with pytest.raises(BadCameraError, match="does not align"):
        next(read_frames(tmp_path, color=True))


@pytest.mark.parametrize("suffix", KINDS)
def test_pictures_are_for_color_unless_they_may_be_meant_as_depth(tmp_path, suffix):
    write(tmp_path, pictures=[f"a{suffix}"], camera=None)
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    with_camera = "depth" if suffix in (".png", ".tif") else "color"
    assert default_model(tmp_path, Reading()) == default_model(tmp_path / f"a{suffix}", Reading()) == "color"
    assert default_model(tmp_path / f"a{suffix}", Reading(fov=60)) == with_camera
    assert default_model(write(tmp_path) / f"a{suffix}", Reading()) == with_camera


def test_videos_and_webcams_are_for_color_and_all_else_for_depth(tmp_path):
    for source in (write_video(tmp_path / "a.mkv"), write_video(tmp_path / "b.MP4"), tmp_path, Path("webcam:1")):
        assert default_model(source, Reading()) == "color"
    assert [frame.source for frame in read_frames(tmp_path, pictures=True)] == ["a.mkv#0", "b.MP4#0"]
    write(tmp_path, ["1.png", "2.tif"], ["depth.png"], camera=None)
    for name in (".", "1.png", "2.tif", "depth.png", "missing.jpg"):
        assert default_model(tmp_path / name, Reading()) == "depth"


@pytest.mark.parametrize(
    ("served", "for_depth", "for_rgbd", "for_color"),
    [
        (["mine", "depth"], None, None, "color"),
        (["depth", "color", "rgbd"], None, "rgbd", "color"),
        (["my color"], None, None, None),
        (["color", "depth"], "depth", "depth", None),
        (["color", "rgbd"], "rgbd", "rgbd", None),
    ],
)
def test_a_server_follows_the_source_as_far_as_it_has_the_model(served, for_depth, for_rgbd, for_color):
    def takes_pictures(model):
        if model not in (None, *served):
            raise BadOptionError(model)
        return "color" in (model or served[0])

    client = SimpleNamespace(takes_pictures=takes_pictures)
    assert [_served_model(client, wanted) for wanted in ("depth", "rgbd", "color")] == [for_depth, for_rgbd, for_color]


def streamed(source, out, server=None):
    assert play(source, Reading(), Options(), Destination(server, False, "auto"), False, None, out, False) == 0
    return out


def test_stream_follows_its_source_here_and_through_a_server(tmp_path, server):
    both = tmp_path / "both"
    both.mkdir()
    shutil.copy(FRAME, write(both, pictures=["color/frame.jpg"], size=(240, 320)))
    shutil.copy(FOLDER / "camera.json", both)
    (result,) = lines(streamed(both, tmp_path / "here.jsonl").read_text())
    assert (result["model"], len(result["hands"])) == ("rgbd", 1)
    served = [model["name"] for model in server.http.get("/v1/models").json()["models"]]
    for source, model in ((both, "rgbd" if "rgbd" in served else "depth"), (write_video(tmp_path / "a.mp4"), "color")):
        (result,) = lines(streamed(source, tmp_path / "served.jsonl", server.grpc).read_text())
        assert result["model"] == model
    assert streamed(both, tmp_path / "a.glb", server.grpc).read_bytes().startswith(b"glTF")
