"""The generator's colour mode: a scene's near things, lit and shadowed, to be laid over a background."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from handvox.frames.pinhole import Pinhole
from handvox.hand.model import PosedHand
from handvox.hand.template import template, vertex_normals
from handvox.numerics.arrays import Array, Floats, Integers, kernel, unit
from handvox.numerics.geometry import axes_from
from handvox.voxels.cube import Cube
from handvox_models.synthesis.backgrounds import random_colour
from handvox_models.synthesis.clips import seen_from
from handvox_models.synthesis.meshes import ARM, FIRST_HAND, SCENERY, Mesh, body
from handvox_models.synthesis.raster import rasterize, rasterize_faces
from handvox_models.synthesis.scenes import Scene
from handvox_models.synthesis.skin import random_tone, skin_paint

SIDE, VIEW_M = 224, 0.47
_BEHIND_M = 0.45  # past the hand, the background shows
_SHADOW_SIDE, _SHADOW_VIEW_M, _LAMP_M = 128, 0.42, 3.0
_LARGE_M = 0.45  # a table or a wall takes the background as its texture


@dataclass(frozen=True, eq=False)
class Render:
    """A picture is `layers` 0 to 2, plus the background times layer 3, once all are squared into linear light."""

    layers: Array  # (SIDE, SIDE, 4) bytes; layer 3 is the background's share, and the others are at half exposure
    pinhole: Pinhole
    hands: list[PosedHand]
    seen_m2: float  # of the first hand


def _paints(rng: Generator, meshes: list[Mesh]) -> tuple[Floats, Floats]:
    """Each vertex's paint (V, 5), and each mesh's share of texture, its place in it, and whether it is large."""
    tone, cloth = random_tone(rng), random_colour(rng)
    skin, sleeved, paints, looks = skin_paint(rng, tone), rng.random() < 0.75, [], []
    for mesh in meshes:
        count, look = len(mesh.vertices_m), [0.0, *rng.uniform(0, 99, 2), 0.0]
        if mesh.label >= FIRST_HAND or mesh.faces is template().forearm_faces:
            paint = skin[:count]
        else:
            bare = (mesh.label == ARM and not sleeved) or (mesh.faces is body().faces and rng.random() < 0.5)
            colour = tone if bare else cloth if mesh.label == ARM else random_colour(rng)
            paint = np.broadcast_to(np.r_[colour, 9, 9].astype(np.float32), (count, 5))
            look[0] = 0 if bare else float(np.clip(rng.uniform(-0.7, 1.5), 0, 1))
            look[3] = mesh.label == SCENERY and count < 100 and np.ptp(mesh.vertices_m, axis=0).max() > _LARGE_M
        paints.append(paint)
        looks.append(look)
    return np.concatenate(paints), np.array(looks)


def _lamps(rng: Generator) -> Floats:
    """Rows: the direction to the key light, its colour, the same of a fill light, the ambient, and the skin's look."""
    key, fill = (unit(rng.normal((0, -0.4, -0.8), spread)) for spread in (rng.uniform(0.15, 0.8), 0.8))
    tints = np.exp(rng.normal(0, 0.1, (3, 3))) * rng.dirichlet((2.2, 1, 1.5))[:, None] * 1.3
    gloss_and_creases = rng.random() ** 2 * 0.25, rng.uniform(0, 0.5), rng.uniform(0.3, 1)
    return np.array([key, tints[0], fill, tints[1], tints[2], gloss_and_creases])


def render(rng: Generator, scene: Scene, centre_m: Floats, texture: Array) -> Render:
    """Through a camera that faces `centre_m`, at a fixed size there. `texture` (H, W, 3) is sRGB bytes for things."""
    pose, distance_m = np.eye(4), float(np.linalg.norm(centre_m))
    pose[:3, :3] = Cube.facing(centre_m, 1).axes
    in_reach = [mesh for mesh in scene.meshes if mesh.vertices_m[:, 2].min() < distance_m + _BEHIND_M]
    scene, focal = seen_from(replace(scene, meshes=in_reach), pose), SIDE * distance_m / VIEW_M
    pinhole, meshes = Pinhole(focal, focal, (SIDE - 1) / 2, (SIDE - 1) / 2), scene.meshes
    if not meshes:
        return Render(np.full((SIDE, SIDE, 4), (0, 0, 0, 255), np.uint8), pinhole, [], 0)
    z_m, face_ids = rasterize_faces(meshes, pinhole, SIDE, SIDE)
    z_m[z_m > distance_m + _BEHIND_M] = 0

    starts = np.cumsum([0, *(len(mesh.vertices_m) for mesh in meshes)], dtype=np.int32)
    faces = np.concatenate(
        [(m.faces[:, ::-1] if m.mirrored else m.faces) + at for m, at in zip(meshes, starts, strict=False)]
    )
    owners = np.arange(len(meshes)).repeat([len(mesh.faces) for mesh in meshes])
    vertices_m, (paints, looks), lamps = (
        np.concatenate([mesh.vertices_m for mesh in meshes]),
        _paints(rng, meshes),
        _lamps(rng),
    )
    traits = np.hstack([vertex_normals(vertices_m, faces), paints])

    to_lamp = np.zeros((3, 4))
    to_lamp[:, :3] = axes_from(-lamps[0], np.array([0.3, 0.9, 0.1])).T[[0, 2, 1]] * [[-1], [1], [1]]
    to_lamp[:, 3] = (0, 0, _LAMP_M) - to_lamp[:, 2] * distance_m
    lamp_focal, middle = _SHADOW_SIDE * _LAMP_M / _SHADOW_VIEW_M, _SHADOW_SIDE / 2
    casters = [
        m.moved(to_lamp[:, :3], to_lamp[:, 3])
        for m, look in zip(meshes, looks, strict=True)
        if not look[3] and m.faces is not body().faces
    ]
    shadow_m = rasterize(casters, Pinhole(lamp_focal, lamp_focal, middle, middle), _SHADOW_SIDE, _SHADOW_SIDE)[0]

    geometry, shadows = (z_m, face_ids, focal, vertices_m, faces), (shadow_m, to_lamp, lamp_focal, rng.uniform(0.6, 3))
    layers = _shade(geometry, traits, looks[owners], texture, lamps, shadows)
    on_hand = (
        (face_ids < len(meshes[0].faces)) & (z_m > 0)
        if scene.hands and meshes[0].label == FIRST_HAND
        else np.zeros(1, bool)
    )
    return Render(layers, pinhole, scene.hands, float(on_hand.sum()) * (VIEW_M / SIDE) ** 2)


@kernel
def _interpolate(vertices_m: Floats, corners: Integers, point: Floats, traits: Floats, out: Floats) -> None:
    a, b, c = corners[0], corners[1], corners[2]
    bb = bc = cc = pb = pc = 0.0
    for i in range(3):
        ab, ac, ap = (
            vertices_m[b, i] - vertices_m[a, i],
            vertices_m[c, i] - vertices_m[a, i],
            point[i] - vertices_m[a, i],
        )
        bb, bc, cc, pb, pc = bb + ab * ab, bc + ab * ac, cc + ac * ac, pb + ap * ab, pc + ap * ac
    area = bb * cc - bc * bc + 1e-24
    u, v = min(max((cc * pb - bc * pc) / area, 0), 1), min(max((bb * pc - bc * pb) / area, 0), 1)
    for i in range(len(out)):
        out[i] = traits[a, i] + u * (traits[b, i] - traits[a, i]) + v * (traits[c, i] - traits[a, i])


@kernel
def _lit_share(shadows: tuple[Floats, Floats, float, float], point: Floats) -> float:
    shadow_m, to_lamp, focal, softness = shadows
    x = to_lamp[0, 0] * point[0] + to_lamp[0, 1] * point[1] + to_lamp[0, 2] * point[2] + to_lamp[0, 3]
    y = to_lamp[1, 0] * point[0] + to_lamp[1, 1] * point[1] + to_lamp[1, 2] * point[2] + to_lamp[1, 3]
    z = to_lamp[2, 0] * point[0] + to_lamp[2, 1] * point[1] + to_lamp[2, 2] * point[2] + to_lamp[2, 3]
    side, lit = len(shadow_m), 1.0
    for across, along in ((0.0, 0.0), (1.0, 0.4), (-0.4, 1.0), (-1.0, -0.4), (0.4, -1.0)):
        column = x / z * focal + side / 2 + 0.5 + across * softness
        row = y / z * focal + side / 2 + 0.5 + along * softness
        if (
            0 <= column < side
            and 0 <= row < side
            and 0 < shadow_m[int(row), int(column)] < z - 0.006 - 0.004 * softness
        ):
            lit -= 0.2
    return lit


@kernel
def _openness(z_m: Floats, row: int, column: int) -> float:
    """Less ambient light reaches a pixel that lies just behind its neighbours."""
    blocked = 0.0
    for down, across in ((2, 0), (0, 2), (4, 4), (4, -4)):
        first = z_m[min(row + down, len(z_m) - 1), min(max(column + across, 0), len(z_m) - 1)]
        second = z_m[max(row - down, 0), min(max(column - across, 0), len(z_m) - 1)]
        if first > 0 and second > 0:
            hollow_m = 2 * z_m[row, column] - first - second
            blocked += min(max(hollow_m / 0.012, 0), 1) * (hollow_m < 0.12)
    return 1 - blocked / 4.5


@kernel
def _shade(
    geometry: tuple[Floats, Integers, float, Floats, Integers],
    traits: Floats,
    looks: Floats,
    texture: Array,
    lamps: Floats,
    shadows: tuple[Floats, Floats, float, float],
) -> Array:
    z_m, face_ids, focal, vertices_m, faces = geometry
    side, gloss, creasing, occlusion = len(z_m), lamps[5, 0], lamps[5, 1], lamps[5, 2]
    out, point, own = np.zeros((side, side, 4), np.uint8), np.empty(3), np.empty(traits.shape[1])
    for row in range(side):
        for column in range(side):
            z, face = z_m[row, column], face_ids[row, column]
            if z == 0:
                out[row, column, 3] = 255
                continue
            point[0], point[1], point[2] = (column - side / 2 + 0.5) * z / focal, (row - side / 2 + 0.5) * z / focal, z
            lit, opened = _lit_share(shadows, point), 1 - occlusion * (1 - _openness(z_m, row, column))
            if looks[face, 3]:
                out[row, column, 3] = np.uint8(255 * math.sqrt((1 - 0.6 * min(lamps[1, 1], 1) * (1 - lit)) * opened))
                continue
            _interpolate(vertices_m, faces[face], point, traits, own)
            per_length = 1 / math.sqrt(own[0] ** 2 + own[1] ** 2 + own[2] ** 2 + 1e-12)
            to_key = (own[0] * lamps[0, 0] + own[1] * lamps[0, 1] + own[2] * lamps[0, 2]) * per_length
            to_fill = (own[0] * lamps[2, 0] + own[1] * lamps[2, 1] + own[2] * lamps[2, 2]) * per_length
            shine = gloss * lit * max((to_key - own[2] * per_length) / math.sqrt(2.01 - 2 * lamps[0, 2]), 0) ** 24
            crease = 1 - creasing * max(1 - min(abs(own[6]) * 5, abs(own[7]) * 6), 0)
            at_row, at_column = (
                (row + int(looks[face, 1])) % len(texture),
                (column + int(looks[face, 2])) % len(texture),
            )
            for c in range(3):
                colour = own[3 + c] + looks[face, 0] * ((texture[at_row, at_column, c] / 255) ** 2 - own[3 + c])
                key = max(to_key * 0.85 + 0.15 + (0.06 if c == 0 else 0), 0) * lit  # red travels farthest in skin
                light = lamps[1, c] * key + (lamps[3, c] * max(to_fill, 0) + lamps[4, c]) * opened
                out[row, column, c] = np.uint8(min(math.sqrt(max(colour * light * crease + shine, 0) / 2), 1) * 255)
    return out
