"""Bake the hand and the scenes' bodies from Anny. Needs `pip install anny==0.6.2`, 2 GB and a minute.

Writes service/handvox/hand/template.npz and, in models/handvox_models/synthesis, body.npz and bodies.npz.
"""

from pathlib import Path

import anny
import numpy as np
import torch
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from handvox.hand.skeleton import BONE_PARENTS, FINGER_BONES, FOREARM, POINT_BONES
from handvox.numerics.arrays import unit

ROOT = Path(__file__).resolve().parent.parent
BONES = [
    "wrist",
    *(f"finger1-{link}" for link in (1, 2, 3)),
    *(name for f in range(2, 6) for name in (f"metacarpal{f - 1}", *(f"finger{f}-{link}" for link in (1, 2, 3)))),
    "lowerarm02",
]
KNUCKLES, LAST_BONES = FINGER_BONES[:, 0], POINT_BONES[-5:].tolist()
KNUCKLE_SHIFT_M = 0.010  # Anny's knuckle pivots lie farther out than the anatomical joint centres
TIP_INSET_M = 0.005
PEOPLE, SHAPE_COMPONENTS, BODIES = 400, 10, 12


def triangles(quads):
    return np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])


def palm_frame(heads):
    """Columns: towards the thumb, towards the middle knuckle, out of the palm."""
    along = unit(heads[9] - heads[0])
    out = unit(np.cross(heads[5] - heads[17], along))
    return np.stack([np.cross(along, out), along, out], axis=1)


def adults(model):
    """Rest vertices and bone heads of random adults."""
    rng = np.random.default_rng(0)
    local = [label for label in model.local_change_labels if label.startswith("r-hand-fingers")]
    for _ in range(PEOPLE):
        phenotype = {label: rng.uniform(0.15, 0.85) for label in model.phenotype_labels}
        phenotype |= {"gender": rng.uniform(), "age": rng.uniform(0.6, 1), "height": rng.uniform(0.3, 0.6)}
        changes = {label: rng.uniform(-0.5, 0.5) for label in [*local, "measure-wrist-circ-incr"]}
        person = model(phenotype_kwargs=phenotype, local_changes_kwargs=changes)
        yield person["rest_vertices"][0].numpy(), person["rest_bone_heads"][0].numpy()


def hand_and_forearm(model, weights):
    """Vertex ids and quad ids, the hand's first, and how many of each are the hand's."""
    quads = model.faces.numpy()
    on_hand = weights[:, :FOREARM].sum(1) > 0.3
    hand_quads = np.flatnonzero(on_hand[quads].all(1))
    arm_quads = np.setdiff1d(np.flatnonzero((weights.sum(1) > 0.4)[quads].all(1)), hand_quads)
    hand_ids = np.unique(quads[hand_quads])
    return np.r_[hand_ids, np.setdiff1d(quads[arm_quads], hand_ids)], len(hand_ids), hand_quads, arm_quads


def neutral_axes(axes):
    """Each bone's axes in its parent's for a flat hand, whose fingers fan out a little and converge as they flex."""
    neutral = axes[np.maximum(BONE_PARENTS, 0)].transpose(0, 2, 1) @ axes
    fan = Rotation.from_euler("ZY", [(-4, -6), (2, -1), (8, 4), (14, 10)], degrees=True).as_matrix()
    neutral[KNUCKLES] = axes[KNUCKLES - 1].transpose(0, 2, 1) @ fan
    neutral[FINGER_BONES[:, 1:]] = neutral[3] = np.eye(3)
    neutral[2] = Rotation.from_euler("Z", 18, degrees=True).as_matrix()
    return neutral


def bake_hand(model):
    bone_ids = [model.bone_labels.index(f"{name}.R") for name in BONES]
    dense = model.dense_vertex_bone_weights.numpy()
    weights = dense[:, bone_ids].copy()
    weights[:, FOREARM] += dense[:, model.bone_labels.index("lowerarm01.R")]
    ids, hand_count, hand_quads, arm_quads = hand_and_forearm(model, weights)
    weights = weights[ids] / weights[ids].sum(1, keepdims=True)
    renumber = np.zeros(len(dense), int)
    renumber[ids] = np.arange(len(ids))

    average = model()
    rest, poses = average["rest_vertices"][0].numpy()[ids], average["rest_bone_poses"][0].numpy()[bone_ids]
    tips = [np.argmax(np.where(weights[:, b] > 0.5, rest @ poses[b, :3, 1], -np.inf)) for b in LAST_BONES]
    people = []
    for body, all_heads in adults(model):
        vertices, heads = body[ids], all_heads[bone_ids]
        heads[KNUCKLES] += KNUCKLE_SHIFT_M * unit(heads[KNUCKLES - 1] - heads[KNUCKLES])
        heads[FOREARM] = heads[0]
        ends = vertices[tips] + TIP_INSET_M * unit(heads[LAST_BONES] - vertices[tips])
        people.append((np.r_[vertices, heads, ends] - heads[0]) @ palm_frame(heads))
    mean = np.mean(people, axis=0)
    # Size is a parameter of its own, so the components describe proportions only.
    spread = np.array([p * np.linalg.norm(mean[len(ids) :]) / np.linalg.norm(p[len(ids) :]) - mean for p in people])
    _, strength, components = np.linalg.svd(spread.reshape(PEOPLE, -1), full_matrices=False)
    shapes = (components * strength[:, None] / PEOPLE**0.5)[:SHAPE_COMPONENTS].reshape(SHAPE_COMPONENTS, -1, 3)

    points = mean[len(ids) :]
    axes = palm_frame(poses[:, :3, 3]).T @ poses[:, :3, :3]
    for bone in range(1, FOREARM):
        end = points[len(BONES) + LAST_BONES.index(bone)] if bone in LAST_BONES else points[bone + 1]
        along = unit(end - points[bone])
        out = unit(np.cross([1, 0, 0] if bone in KNUCKLES - 1 else axes[bone, :, 0], along))
        axes[bone] = np.stack([np.cross(along, out), along, out], axis=1)
    axes[0] = axes[FOREARM] = np.eye(3)
    quads = model.faces.numpy()
    rim = np.intersect1d(quads[hand_quads], quads[arm_quads])
    mean[renumber[rim], 1] = 0  # the cut follows the quads in steps; this levels it at the wrist joint
    corner_uvs = model.texture_coordinates.numpy()[model.face_texture_coordinate_indices.numpy()]
    np.savez_compressed(
        ROOT / "service/handvox/hand/template.npz",
        vertices=mean[: len(ids)].astype("f4"),
        points=points.astype("f4"),
        shape_vertices=shapes[:, : len(ids)].astype("f4"),
        shape_points=shapes[:, len(ids) :].astype("f4"),
        bone_axes=axes.astype("f4"),
        neutral_axes=neutral_axes(axes).astype("f4"),
        weights=weights.astype("f4"),
        faces=renumber[triangles(quads[hand_quads])].astype("i4"),
        forearm_faces=renumber[triangles(quads[arm_quads])].astype("i4"),
        face_uvs=triangles(corner_uvs[hand_quads]).astype("f4"),
        hand_vertex_count=hand_count,
    )


def standing(model, **phenotype):
    """A person's vertices: x to the left, y down, z backward, the origin between the shoulders."""
    person = model(phenotype_kwargs=phenotype)
    heads = dict(zip(model.bone_labels, person["rest_bone_heads"][0].numpy(), strict=True))
    origin = (heads["upperarm01.R"] + heads["upperarm01.L"]) / 2
    return (person["rest_vertices"][0].numpy() - origin)[:, [0, 2, 1]] * [1, -1, 1]


def simplified(model, people, head_cell_m):
    """The bodies (N, V, 3) without their arms, with the vertices in each cell merged, and their shared faces."""
    vertices = people[0]
    limbs = ("upperarm02", "lowerarm", "wrist", "finger", "metacarpal")
    arm = model.dense_vertex_bone_weights.numpy()[:, [name.startswith(limbs) for name in model.bone_labels]].sum(1)
    faces = triangles(model.faces.numpy())
    faces = faces[(arm < 0.3)[faces].all(1)]
    links = coo_matrix((np.ones(len(faces) * 2), (faces[:, :2].ravel(), faces[:, 1:].ravel())), (len(vertices),) * 2)
    piece = connected_components(links, directed=False)[1]
    faces = faces[piece[faces[:, 0]] == np.bincount(piece).argmax()]
    cell_m = np.where(vertices[:, 1] < -0.08, head_cell_m, 0.045)[:, None]
    _, cluster = np.unique(np.c_[np.round(vertices / cell_m), cell_m], axis=0, return_inverse=True)
    merged = np.array([[np.bincount(cluster, axis) / np.bincount(cluster) for axis in each.T] for each in people])
    faces = cluster[faces]
    used, faces = np.unique(faces[(faces != np.roll(faces, 1, axis=1)).all(1)], return_inverse=True)
    return merged.swapaxes(1, 2)[:, used], faces.reshape(-1, 3).astype("i4")


def bake_bodies(model):
    """One coarse body, and several people of every age, sex and weight with finer faces."""
    folder, rng = ROOT / "models/handvox_models/synthesis", np.random.default_rng(0)
    plain = standing(model, age=0.8, height=0.45)
    vertices, faces = simplified(model, [plain], 0.018)
    np.savez_compressed(folder / "body.npz", vertices=vertices[0].astype("f4"), faces=faces)
    ranges = dict.fromkeys(("gender", "muscle", "weight", "african", "asian", "caucasian"), (0, 1))
    ranges |= {"age": (0.45, 1), "height": (0.3, 0.6)}
    others = [standing(model, **{name: rng.uniform(*ends) for name, ends in ranges.items()}) for _ in range(BODIES - 1)]
    vertices, faces = simplified(model, [plain, *others], 0.011)
    np.savez_compressed(folder / "bodies.npz", vertices=vertices.astype("f2"), faces=faces)


if __name__ == "__main__":
    with torch.no_grad():
        human = anny.Anny(
            rig="makehuman",
            topology="anny-quads",
            phenotypes="all",
            local_changes="default",
            skinning_method="lbs",
            phenotype_blendshapes="original",
            pose_parameterization="local-bone",
        )
        bake_hand(human)
        bake_bodies(human)
