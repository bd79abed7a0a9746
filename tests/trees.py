"""Small data sets of synthetic frames, each written as its makers lay it out."""

import json
import pickle
import sys
import types
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image
from scipy.io import savemat
from scipy.sparse import csc_matrix
from scipy.spatial.transform import Rotation

from handvox.frames.pinhole import Pinhole
from handvox.hand.layout import own_layout
from handvox.hand.skeleton import JOINT_POINTS
from handvox.hand.template import template
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.clips import SENSOR, seen_from
from handvox_models.synthesis.shading import render
from support import staged

BIGHAND = Pinhole(475.065948, 475.065857, 315.944855, 245.287079), 640, 480
NYU = Pinhole(588.036865, 587.075073, 320, 240), 640, 480
ICVL = Pinhole(240.99, 240.96, 160, 120), 320, 240
MSRA = Pinhole(241.42, 241.42, 160, 120), 320, 240
# Our joints in each set's order.
AS_BIGHAND = [0, 1, 5, 9, 13, 17, 2, 3, 4, 6, 7, 8, 10, 11, 12, 14, 15, 16, 18, 19, 20]
AS_MANO = [0, 5, 6, 7, 9, 10, 11, 17, 18, 19, 13, 14, 15, 1, 2, 3, 4, 8, 12, 16, 20]
AS_MSRA = [0, *range(5, 21), 1, 2, 3, 4]
AS_NYU = {0: 20, 3: 18, 6: 16, 9: 14, 12: 12, 15: 10, 18: 8, 21: 6, 24: 4, 25: 3, 27: 2, 30: 0, 31: 1, 32: 9}
AS_ICVL = [0, 2, 3, 4, 5, 6, 8, 9, 10, 12, 13, 14, 16, 17, 18, 20]


@cache
def frames(camera, count=10):
    """Millimetres, and the hand."""
    made = []
    for index in range(count):
        scene = staged((-0.08 + index * 0.01, 0, 0.5), index / count, sway=0.1 * (index % 3))
        scene = replace(scene, pinhole=camera[0], width=camera[1], height=camera[2])
        made.append(
            (
                np.rint(capture(np.random.default_rng(index), scene, sensor=SENSOR).depth.values * 1000).astype("u2"),
                scene.hands[0],
            )
        )
    return made


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, compress_level=1)


def packed(values, low, high):
    channels = np.zeros((*values.shape, 3), "u1")
    channels[..., low], channels[..., high] = values % 256, values // 256
    return channels


def write(path, rows, between="\t", ending="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(between.join(map(str, row)) + ending for row in rows))


def box(hand, pinhole):
    pixels = pinhole.project(hand.joints_m)
    return np.r_[pixels.min(0) - 20, pixels.max(0) + 20].round().astype(int)


def uvd(joints_m, pinhole):
    return np.c_[pinhole.project(joints_m), joints_m[:, 2] * 1000]


def _bighand(*folders):
    named = {f"image_D{index + 1:08}.png": each for index, each in enumerate(frames(BIGHAND))}
    for folder in folders:
        for name, (depth, _) in named.items():
            save(folder / name, depth)
    labels = [[name, *(hand.joints_m[AS_BIGHAND] * 1000).ravel()] for name, (_, hand) in named.items()]
    return labels, {name: box(hand, BIGHAND[0]) for name, (_, hand) in named.items()}


def hands17(root):
    labels, boxes = _bighand(root / "training/images", root / "frame/images")
    write(root / "training/Training_Annotation.txt", labels, ending="\r\n")
    write(root / "frame/BoundingBox.txt", [[name, *each[:2], *(each[2:] - each[:2])] for name, each in boxes.items()])


def hands19(root):
    task = root / "Task1"
    labels, boxes = _bighand(task / "training_images", task / "test_images")
    write(task / "training_joint_annotation.txt", labels, ending="\t\n")
    for part in ("training", "test"):
        write(task / f"{part}_bbs.txt", [[name, *each] for name, each in boxes.items()])
    write(task / "training_mano_annotation.txt", [[name, 1, 0, 0, 0, 1, 0, 0, 0, *[0] * 55] for name in boxes])


def ho3d(root):
    signs, (pinhole, *_) = np.array([1, -1, -1]), BIGHAND
    for part in ("train", "evaluation"):
        for index, (depth, hand) in enumerate(frames(BIGHAND)):
            folder = root / part / "MC1"
            save(folder / f"depth/{index:04}.png", packed(np.rint(depth / 0.12498664727900177).astype("u2"), 0, 1))
            meta = {"camMat": np.array([[pinhole.fx, 0, pinhole.cx], [0, pinhole.fy, pinhole.cy], [0, 0, 1]])}
            if part == "train":
                turn = Rotation.from_matrix(signs[:, None] * hand.palm_axes).as_rotvec()
                meta |= {"handJoints3D": hand.joints_m[AS_MANO] * signs, "handPose": np.r_[turn, np.zeros(45)]}
                meta |= {"handBeta": np.zeros(10), "handTrans": hand.wrist_m * signs}
            else:
                meta |= {"handJoints3D": hand.wrist_m * signs, "handBoundingBox": box(hand, pinhole).tolist()}
            (folder / "meta").mkdir(exist_ok=True)
            (folder / f"meta/{index:04}.pkl").write_bytes(pickle.dumps(meta, 2))
        write(root / f"{part}.txt", [[f"MC1/{index:04}"] for index in range(10)])


def nyu(root):
    joints = np.zeros((3, 10, 36, 3))
    for part in ("train", "test"):
        for index, (depth, hand) in enumerate(frames(NYU)):
            save(root / part / f"depth_1_{index + 1:07}.png", packed(depth, 2, 1))
            joints[0, index, list(AS_NYU)] = hand.joints_m[list(AS_NYU.values())] * (1000, -1000, 1000)
        savemat(root / part / "joint_data.mat", {"joint_xyz": joints, "joint_uvd": joints * 0})


def icvl(root):
    rows = [
        [f"a/image_{index:04}.png", *uvd(hand.joints_m[AS_ICVL], ICVL[0]).ravel()]
        for index, (_, hand) in enumerate(frames(ICVL))
    ]
    for part in ("Training", "Testing"):
        for row, (depth, _) in zip(rows, frames(ICVL), strict=True):
            save(root / part / "Depth" / row[0], np.where(depth > 0, depth, 32001).astype("u2"))
    write(root / "Training/labels.txt", [["a/lost.png", *rows[0][1:]], *rows], " ")
    write(root / "Testing/test_seq_1.txt", rows[:6], " ", " \r\n\r\n")
    write(root / "Testing/test_seq_2.txt", rows[6:], " ")


def msra(root):
    for person in range(9):
        folder, chosen = root / f"P{person}/5", frames(MSRA)[: 10 if person < 2 else 1]
        write(
            folder / "joint.txt",
            [[len(chosen)], *((hand.joints_m[AS_MSRA] * (1000, -1000, -1000)).ravel() for _, hand in chosen)],
            " ",
        )
        for index, (depth, hand) in enumerate(chosen):
            left, top, right, bottom = box(hand, MSRA[0])
            header = np.array([320, 240, left, top, right, bottom], "<i4").tobytes()
            (folder / f"{index:06}_depth.bin").write_bytes(
                header + depth[top:bottom, left:right].astype("<f4").tobytes()
            )


def own(root, made=None, pinhole=BIGHAND[0], mesh=True):
    lines = []
    for index, (depth, hand) in enumerate(made or frames(BIGHAND)):
        save(root / f"{index}.png", depth)
        label = {"side": "right" if hand.is_right else "left", "joints": hand.joints_m.tolist()}
        if mesh:
            np.save(root / f"{index}.npy", hand.vertices_m())
        lines.append(
            [json.dumps({"source": f"{index}.png", "hands": [label | ({"vertices": f"{index}.npy"} if mesh else {})]})]
        )
    write(root / "labels.jsonl", lines)
    (root / "camera.json").write_text(json.dumps(vars(pinhole)))


@contextmanager
def _chumpy():
    module = sys.modules["chumpy"] = types.ModuleType("chumpy")
    module.Ch, module.Select = (type(name, (), {"__module__": "chumpy"}) for name in ("Ch", "Select"))
    yield module
    del sys.modules["chumpy"]


def mano_vertices():
    """778 of our vertices, with the fingertips where MANO has its own."""
    layout = own_layout()
    tips = np.linalg.norm(layout.vertices_m[:, None] - layout.joints_m[4::4], axis=-1).argmin(0)
    kept = layout.spread[~np.isin(layout.spread, tips)][:778]
    kept[[745, 333, 444, 555, 672]] = tips
    return kept


def mano(path):
    """A file of MANO's form that holds a part of our own hand: as many vertices, and triangles among them."""
    rest, layout = template(), own_layout()
    kept = mano_vertices()
    merged = np.linalg.norm(layout.vertices_m[:, None] - layout.vertices_m[kept], axis=-1).argmin(1)[layout.faces]
    faces = merged[(merged != np.roll(merged, 1, 1)).all(1)]
    vertices, bones = layout.vertices_m[kept].astype(float), JOINT_POINTS[AS_MANO[:16]]
    weights = rest.weights[kept][:, bones].astype(float)
    weights[:, 0] += 1 - weights.sum(1)
    nearness = np.exp(-np.square(rest.points[bones, None] - vertices).sum(-1) / 0.012**2)
    regressor = nearness / nearness.sum(1, keepdims=True)
    parents = [2**32 - 1, *(0 if joint % 3 == 1 else joint - 1 for joint in range(1, 16))]
    with _chumpy() as chumpy:
        source, shapes = chumpy.Ch(), chumpy.Select()
        source.x = rest.shape_vertices[:, kept].transpose(1, 2, 0).astype(float)
        shapes.a, shapes.idxs, shapes.preferred_shape = source, np.arange(source.x.size), source.x.shape
        model = {"v_template": vertices, "shapedirs": shapes, "posedirs": np.zeros((778, 3, 135)), "weights": weights}
        model |= {"J_regressor": csc_matrix(regressor), "hands_components": np.eye(45), "hands_mean": np.zeros(45)}
        path.write_bytes(
            pickle.dumps(model | {"kintree_table": np.array([parents, range(16)]), "f": faces.astype("u4")}, 2)
        )
    return path


PICTURE = Pinhole(400.0, 400.0, 159.5, 119.5)


def _matrix(pinhole):
    return [[pinhole.fx, 0, pinhole.cx], [0, pinhole.fy, pinhole.cy], [0, 0, 1]]


@cache
def picture_of(scene, pinhole, size):
    """Of a hand half a metre before the camera."""
    shot = render(np.random.default_rng(3), scene, np.array([0, 0, 0.5]), np.zeros((8, 8, 3), "u1"))
    colours = np.hypot(shot.layers[..., :3] * 1.5, shot.layers[..., 3:] * (0.5, 0.6, 0.7)).clip(0, 255).astype("u1")
    across, along = shot.pinhole.fx / pinhole.fx, shot.pinhole.fy / pinhole.fy
    affine = across, 0, 112 - (pinhole.cx + 0.5) * across, 0, along, 112 - (pinhole.cy + 0.5) * along
    picture = Image.fromarray(colours).transform(
        size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR, fillcolor=(127, 153, 178)
    )
    return np.asarray(picture)


def pictures(pinhole=PICTURE, size=(320, 240), left=False):
    """Two pictures through this pinhole, each with its hand."""
    made = []
    for phase in (0, 0.25):
        scene = staged((0, 0, 0.5), phase)
        scene = replace(scene, meshes=scene.meshes[:2])
        scene = scene.mirrored() if left else scene
        made.append((picture_of(scene, pinhole, size), scene.hands[0]))
    return made


def freihand(root):
    for index, (picture, _) in enumerate(pictures() * 2):
        save(root / f"training/rgb/{index:08}.jpg", picture)
    (root / "training_K.json").write_text(json.dumps([_matrix(PICTURE)] * 2))
    (root / "training_xyz.json").write_text(json.dumps([hand.joints_m.tolist() for _, hand in pictures()]))


def rhd(root):
    labels, tip_to_base = {}, [0, 4, 3, 2, 1, 8, 7, 6, 5, 12, 11, 10, 9, 16, 15, 14, 13, 20, 19, 18, 17]
    for index, (picture, hand) in enumerate(pictures(left=True)):
        save(root / f"training/color/{index:05}.png", picture)
        save(root / f"training/mask/{index:05}.png", np.array([[0, 1, 1, 1, 2, 17, 18]], "u1"))
        labels[index] = {
            "xyz": np.r_[hand.joints_m[tip_to_base], np.zeros((21, 3))].astype("f4"),
            "K": np.array(_matrix(PICTURE)),
        }
    (root / "training/anno_training.pickle").write_bytes(pickle.dumps(labels, 2))


STB = Pinhole(607.92271, 607.88192, 314.78337, 236.42484)


def stb(root):
    (root / "labels").mkdir(parents=True)
    for sequence in ("B1Random", "B2Counting"):
        joints = []
        for index, (picture, hand) in enumerate(pictures(STB, (640, 480), left=True)):
            save(root / f"images/{sequence}/SK_color_{index}.png", picture)
            own = hand.joints_m[[0, 17, 18, 19, 20, 13, 14, 15, 16, 9, 10, 11, 12, 5, 6, 7, 8, 1, 2, 3, 4]] * 1000
            own[0] = (own[0] + own[9]) / 2
            joints.append(Rotation.from_rotvec([0.00531, -0.01196, 0.00301]).apply(own) + (-24.0381, -0.4563, -1.2326))
        savemat(root / f"labels/{sequence}_SK.mat", {"handPara": np.array(joints).T})


def youtube3d(root):
    images, labels = [{"name": "youtube/gone/video/frames/1.png", "id": 9, "width": 1, "height": 1}], []
    for index, (picture, hand) in enumerate(pictures()):
        images.append({"name": f"youtube/abc/video/frames/{index}.png", "id": index, "width": 320, "height": 240})
        save(root / images[-1]["name"], picture)
        vertices = hand.vertices_m()[mano_vertices()]
        labels.append(
            {
                "vertices": np.c_[PICTURE.project(vertices), vertices[:, 2] * 800].tolist(),
                "is_left": 0,
                "image_id": index,
            }
        )
    (root / "youtube_train.json").write_text(
        json.dumps({"images": images, "annotations": [*labels, labels[0] | {"image_id": 9}]})
    )


MVHAND = [
    Pinhole(619.598, 619.116, 325.345, 245.441),
    Pinhole(615.85, 615.477, 316.062, 247.156),
    Pinhole(619.475, 619.189, 313.715, 223.921),
    Pinhole(615.665, 615.09, 306.514, 240.344),
]


def around(scene, pinholes):
    """Each camera's pose, on a ring about the hand, and what it captures."""
    for degrees, pinhole in zip((0, 70, -70, 180), pinholes, strict=True):
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
        pose[:3, 3] = (0, 0, 0.5) - pose[:3, 2] * 0.5
        alone = replace(scene, pinhole=pinhole, meshes=scene.meshes[:2])
        yield pose, capture(np.random.default_rng(0), seen_from(alone, pose), sensor=SENSOR)


def mvhand(root):
    scene, calibration = staged((0, 0, 0.5)), {}
    for name in ("7-14-1-2", "9-25-1-2"):
        for view, (pose, frame) in enumerate(around(scene, MVHAND)):
            calibration[f"84041206203{view}"] = np.c_[pose[:, :3], pose[:, 3] * (1000, 1000, 1000, 1)]
            save(root / name / f"rgb/00000_{view}.jpg", pictures(MVHAND[0], (640, 480))[0][0])
            save(root / name / f"mask/00000_{view}.jpg", (frame.labels > 1).astype("u1") * 255)
            save(root / name / f"depth/00000_{view}.png", packed(np.rint(frame.depth.values * 1000).astype("u2"), 2, 1))
        (root / name / "calib.pkl").write_bytes(pickle.dumps(calibration))
        (root / name / "mlresults").mkdir()
        np.save(
            root / name / f"mlresults/{name}-joints.npy",
            np.c_[scene.hands[0].joints_m[AS_MSRA] * 1000, np.ones(21)][None, ..., None],
        )
