"""Scenes of hands that are hard to see: at work, from behind, against their own body, and touching each other."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from handvox.hand.model import PosedHand
from handvox.hand.skeleton import FOREARM
from handvox.numerics.arrays import Floats, unit
from handvox.numerics.geometry import axes_from
from handvox_models.synthesis import props
from handvox_models.synthesis.grips import Grip, random_grip
from handvox_models.synthesis.meshes import DARK, Mesh
from handvox_models.synthesis.people import MIRROR_X, Person, random_person
from handvox_models.synthesis.poses import random_angles, resting_angles
from handvox_models.synthesis.scenes import Scene, random_framing

_TOUCHING_M, _LEAST_APART_M = 0.021, 0.06  # between two hands' nearest joints, and between their centres


def _palm_axes(angles: Floats, forearm: Floats, facing: Floats, mirror: Floats) -> Floats:
    """Of a hand whose forearm points this way from the elbow, with its inner side `facing` that way."""
    axes: Floats = axes_from(forearm, facing) @ mirror @ PosedHand(angles).bone_axes[FOREARM].T
    return axes


def _add_gripping(person: Person, grip: Grip, palm_axes: Floats, centre_m: Floats) -> tuple[Floats, list[Mesh]]:
    """Returns the elbow, and what the hand holds."""
    elbow_m = person.add_hand(grip.angles, palm_axes, centre_m)
    held = [mesh.moved(palm_axes * person.scales[0, 1], person.hands[-1].wrist_m) for mesh in grip.held]
    return elbow_m, [replace(mesh, label=DARK) if person.rng.random() < 0.1 else mesh for mesh in held]


def _beside(person: Person, angles: Floats, palm_axes: Floats, direction: Floats) -> Floats:
    """The centre of a second hand that comes from `direction` until it touches the first."""
    first_m, joints_m = person.hands[0].joints_m, PosedHand(angles, palm_axes, scales=person.scales).joints_m
    offsets_m = (joints_m - joints_m.mean(0))[:, None] - (first_m - first_m.mean(0))
    apart_m = 0.2
    while apart_m > _LEAST_APART_M and np.linalg.norm(offsets_m + direction * apart_m, axis=-1).min() > _TOUCHING_M:
        apart_m -= 0.008
    centre_m: Floats = first_m.mean(0) + direction * apart_m
    return centre_m


def work_scene(rng: Generator, *, bare: bool = False, grips: Callable[..., Grip] = random_grip) -> Scene:
    """One or two hands that grip, press or point, mostly over a table. A `bare` scene has no table and no room."""
    own_view, at_table = rng.random() < 0.6, rng.random() < 0.65 and not bare
    framing = random_framing(rng, rng.uniform(0.25, 0.75) if own_view else rng.uniform(0.4, 1.15))
    ray, person = unit(framing.centre_m), random_person(rng, varied=True)
    pitch = rng.uniform(0.25, 1.45) if at_table or rng.random() < 0.4 else rng.uniform(-0.2, 0.6)
    level = axes_from(np.array([rng.normal(0, 0.12), 1, 0]), ray)
    up = -unit(level[:, 1] * np.cos(pitch) + ray * np.sin(pitch))
    away = axes_from(up, ray - level[:, 1])[:, 2]
    heading, things = rng.normal(0, 0.35) if own_view else rng.uniform(0, 2 * np.pi), []
    ahead = away * np.cos(heading) + np.cross(away, up) * np.sin(heading)
    right = np.cross(ahead, up)
    for mirror, side in ((np.eye(3), 1), (MIRROR_X, -1))[: 1 + (rng.random() < 0.4)]:
        grip, inward, roll = (
            grips(rng, pointing=0.1 if at_table else 0.55),
            rng.normal(0.45, 0.5),
            rng.normal(0.5, 0.7),
        )
        rise = rng.normal(-0.05, 0.25) if at_table else rng.normal(0.4, 0.4)
        forearm = unit(ahead * np.cos(inward) - side * right * np.sin(inward) + up * rise)
        facing = -up * np.cos(roll) - side * np.cross(forearm, up) * np.sin(roll)
        palm_axes, centre_m = _palm_axes(grip.angles, forearm, facing, mirror), framing.centre_m
        if person.hands:
            direction = unit(rng.normal(-right + up * 0.15, 0.4))
            centre_m = _beside(person, grip.angles, palm_axes, direction)
            if (way := rng.random()) < 0.12 and not at_table:  # before the first, hiding a part of it
                centre_m = framing.centre_m + direction * rng.uniform(0.03, 0.08) - ray * rng.uniform(0.08, 0.14)
            elif way < 0.65:
                centre_m = centre_m + (direction - up * (direction @ up)) * rng.uniform(0.03, 0.3)
        elbow_m, held = _add_gripping(person, grip, palm_axes, centre_m)
        things += held
        if not own_view and side == 1 and rng.random() < 0.3:
            person.attach_to_body(elbow_m, -up, second_hand=False)
            break
        person.add_upper_arm(elbow_m, elbow_m + unit(rng.normal(up * 0.5 - ahead + side * right * 0.3, 0.25)) * 0.3)
    if at_table:
        things += _table_under(rng, person, things, up)
    if not bare and rng.random() < 0.8:
        things += props.room(rng, -up, framing.centre_m[2] + 0.25, framing.half_view)
    return framing.scene(rng, person, things, at_table=at_table and rng.random() < 0.5)


def _table_under(rng: Generator, person: Person, held: list[Mesh], up: Floats) -> list[Mesh]:
    """The hand, or what it holds, touches the table or is just above it. Boards and cloth may lie under it."""
    hand = person.hands[0]
    centre_m, hand_m = hand.joints_m.mean(0), float((person.meshes[0].vertices_m[::6] @ up).min())
    held_m = min(((mesh.vertices_m @ up).min() for mesh in held), default=hand_m)
    lowest_m = np.clip(held_m, hand_m - 0.22, hand_m + 0.004) - (rng.random() < 0.4) * rng.exponential(0.05)
    point_m = centre_m + up * (min(lowest_m, -0.1) - centre_m @ up)
    axes, under = axes_from(up, rng.normal(size=3)), []
    if rng.random() < 0.35:
        half_m = np.array([rng.uniform(0.06, 0.25), rng.uniform(0.003, 0.03), rng.uniform(0.06, 0.2)])
        middle_m = point_m + axes @ (half_m * rng.uniform(-1.1, 1.1, 3) * (1, 0, 1))
        cloth = props.heap(rng, middle_m - up * half_m[1], axes * half_m * (1.4, 1, 1.4))
        under, point_m = (
            [props.slab(middle_m, axes, half_m) if rng.random() < 0.6 else cloth],
            point_m - up * half_m[1] * 1.6,
        )
    return under + props.table(rng, point_m, up, np.vstack([each.joints_m for each in person.hands]))


def body_scene(rng: Generator, *, bare: bool = False) -> Scene:
    """A person whose hands are on or before their own face, chest or lap, and perhaps on each other."""
    framing, person = random_framing(rng, rng.uniform(0.4, 1.35)), random_person(rng, varied=True)
    down = unit(rng.normal((0, 1, 0.1), (0.1, 0, 0.25)))
    axes, size = axes_from(down, rng.normal(unit(framing.centre_m), 0.35)), rng.uniform(0.88, 1.12, 3)
    place_m = np.array([rng.normal(-0.04, 0.11), rng.uniform(-0.33, 0.45), 0])
    skin_m = person.body.vertices_m * size
    behind = np.linalg.norm(skin_m[:, :2] - place_m[:2], axis=1) < 0.07
    touching = rng.random() < 0.55
    place_m[2] = skin_m[behind, 2].min(initial=-0.03) - (
        rng.uniform(0.02, 0.05) if touching else rng.uniform(0.06, 0.4)
    )
    origin_m, things = framing.centre_m - axes @ place_m, []
    for (mirror, side), wanted in zip(((np.eye(3), -1), (MIRROR_X, 1)), (True, rng.random() < 0.4), strict=True):
        shoulder_m = origin_m + axes[:, 0] * side * 0.18 * size[0]
        if not wanted:
            person.add_free_arm(axes, shoulder_m, raised=False)
            break
        flat = touching and rng.random() < 0.5
        grip = Grip(resting_angles(rng, rng.random()) if flat else random_angles(rng), [])
        grip = random_grip(rng) if rng.random() < 0.25 else grip
        elbow_m = _elbow(shoulder_m, framing.centre_m, axes @ rng.normal((side * 0.5, 1, -0.1), 0.3))
        facing = rng.normal(axes[:, 2], 0.25) if flat else rng.normal(size=3)
        palm_axes, centre_m = _palm_axes(grip.angles, framing.centre_m - elbow_m, facing, mirror), framing.centre_m
        if person.hands:
            direction = unit(axes @ rng.normal((1, 0, -0.15), (0, 0.5, 0.2)))
            centre_m = _beside(person, grip.angles, palm_axes, direction) + direction * max(rng.uniform(-0.2, 0.2), 0)
        elbow_m, held = _add_gripping(person, grip, palm_axes, centre_m)
        person.add_upper_arm(elbow_m, shoulder_m)
        things += held
    person.add_body(axes * size, origin_m, coat=not touching)
    if not bare and rng.random() < 0.7:
        things += props.room(rng, down, origin_m[2] + 0.2, framing.half_view)
    return framing.scene(rng, person, things)


def _elbow(shoulder_m: Floats, centre_m: Floats, outward: Floats) -> Floats:
    """Of an arm that reaches from a shoulder to a hand's centre, bent towards `outward`."""
    upper_m, lower_m = 0.29, 0.35
    reach_m = float(np.clip(np.linalg.norm(centre_m - shoulder_m), 0.1, upper_m + lower_m - 0.01))
    along_m = (upper_m**2 - lower_m**2 + reach_m**2) / (2 * reach_m)
    elbow_m: Floats = shoulder_m + axes_from(centre_m - shoulder_m, outward) @ (
        0,
        along_m,
        np.sqrt(upper_m**2 - along_m**2),
    )
    return elbow_m
