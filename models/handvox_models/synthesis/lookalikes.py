"""Scenes without a hand, of what is taken for one: heads, grippers, toys, plants, cloth and things on a table."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from handvox.numerics.arrays import Floats, unit
from handvox.numerics.geometry import axes_from
from handvox_models.synthesis import props
from handvox_models.synthesis.meshes import BALL, BOX, CYLINDER, DARK, SCENERY, Mesh, tube
from handvox_models.synthesis.people import random_person
from handvox_models.synthesis.scenes import Scene, random_framing


def _person(rng: Generator, head_m: Floats, axes: Floats, scale: float) -> list[Mesh]:
    """With hanging arms that end without hands. At a small `scale`, a doll or a statue."""
    person = random_person(rng, varied=True)
    person.add_body(np.diag(rng.uniform(0.88, 1.15, 3)), np.zeros(3), coat=scale > 0.6)
    for _ in range(rng.choice([0, 0, 3, 8]) if scale > 0.6 else 0):  # brows, a beard, glasses, locks of hair
        patch = replace(BALL, label=DARK if rng.random() < 0.7 else SCENERY)
        place_m = unit(rng.normal((0, -0.3, -1), 0.7)) * (0.075, 0.11, 0.09) + (0, -0.24, -0.035)
        person.meshes.append(patch.moved(np.diag(rng.uniform(0.008, 0.04, 3)), place_m))
    for side in (-1, 1):
        shoulder_m = np.array([side * 0.18, 0, 0])
        elbow_m = shoulder_m + unit(rng.normal((side * 0.2, 1, 0), 0.15 if scale > 0.6 else 0.7)) * 0.3
        person.add_upper_arm(elbow_m, shoulder_m)
        if scale < 0.6:
            end_m = elbow_m + unit(rng.normal((0, 0.2, -0.6), 0.8)) * 0.42
            person.meshes.append(tube(elbow_m, end_m, np.array([0.05, 0.045, 0.035, 0.05, 0.03])))
    origin_m = head_m + axes @ np.array([0, 0.24, 0.08]) * scale
    meshes = [mesh.moved(axes * scale, origin_m) for mesh in person.meshes]
    return [mesh if mesh.label == DARK else replace(mesh, label=SCENERY) for mesh in meshes]


def _gripper(rng: Generator, centre_m: Floats) -> list[Mesh]:
    """A robot's jaws or suction cup on its jointed arm; also much like a lamp or a tripod."""
    axes = axes_from(rng.normal(size=3), rng.normal(size=3))
    half_m = rng.uniform((0.025, 0.02, 0.015), (0.1, 0.07, 0.045))
    meshes, jaws = [(BOX, CYLINDER)[rng.integers(2)].moved(axes * half_m, centre_m)], rng.choice([0, 1, 2, 2, 2, 3])
    jaw_m, bend = rng.uniform((0.004, 0.02, 0.005), (0.012, 0.06, 0.016)), rng.normal(0, 0.25)
    for place in np.linspace(-1, 1, jaws) * rng.uniform(0.3, 1) * (jaws > 1):
        turned = axes @ axes_from(np.array([place * bend, 1, 0]), np.array([0, 0, 1.0]))
        meshes.append(BOX.moved(turned * jaw_m, centre_m + axes @ (place * half_m[0], half_m[1] + jaw_m[1], 0)))
    start_m, along = centre_m - axes[:, 1] * half_m[1], -axes[:, 1]
    for link in range(4):
        radius_m, end_m = rng.uniform(0.012, 0.06), start_m + along * rng.uniform(0.04, 0.12 + 0.1 * link)
        pivot = (
            axes_from(np.cross(along, rng.normal(size=3)), along) * (radius_m + 0.018) * (1, rng.uniform(0.8, 1.6), 1)
        )
        meshes += [tube(start_m, end_m, np.full(2, radius_m)), CYLINDER.moved(pivot, end_m)]
        start_m, along = end_m, unit(rng.normal(along, 0.6))
    return meshes


def _plant(rng: Generator, base_m: Floats, up: Floats) -> list[Mesh]:
    leaf_m, meshes = rng.uniform((0.008, 0.002, 0.025), (0.04, 0.006, 0.09)), []
    for _ in range(rng.integers(3, 10)):
        stem = unit(rng.normal(up, 0.6))
        tip_m = base_m + stem * rng.uniform(0.05, 0.3)
        meshes.append(tube(base_m, tip_m, np.full(2, rng.uniform(0.002, 0.008))))
        for _ in range(rng.integers(1, 5)):
            axes = axes_from(rng.normal(up, 0.8), rng.normal(stem, 0.8)) * leaf_m * rng.uniform(0.6, 1.3)
            meshes.append(BALL.moved(axes, tip_m + axes[:, 2]))
    return meshes


def _soft_toy(rng: Generator, centre_m: Floats) -> list[Mesh]:
    """A lump with a head and stubby limbs, or a bunch of fruit."""
    size_m, axes = rng.uniform(0.03, 0.1), axes_from(rng.normal(size=3), rng.normal(size=3))
    meshes = [BALL.moved(axes * size_m * rng.uniform(0.6, 1.3, 3), centre_m)]
    for _ in range(rng.integers(2, 7)):
        limb = axes_from(rng.normal(size=3), rng.normal(size=3)) * size_m * rng.uniform((0.3, 0.5, 0.3), (0.6, 1, 0.6))
        meshes.append(BALL.moved(limb, centre_m + unit(limb[:, 1]) * size_m * 1.2))
    return meshes


def _cloth(rng: Generator, centre_m: Floats, up: Floats) -> list[Mesh]:
    """Crumpled or rolled: long folds, and lumps at their ends."""
    meshes = []
    for _ in range(rng.integers(2, 7)):
        axes = axes_from(rng.normal(up, 0.3), rng.normal(size=3)) * rng.uniform((0.02, 0.015, 0.05), (0.12, 0.06, 0.3))
        meshes.append(props.heap(rng, rng.normal(centre_m, 0.08), axes))
    return meshes


def lookalike_scene(rng: Generator, *, bare: bool = False) -> Scene:
    """A `bare` scene has no table and no room."""
    framing, kind = random_framing(rng, 0.25 + 1.6 * rng.random() ** 1.4), rng.random()
    centre_m, pitch = framing.centre_m, rng.normal(0.05, 0.25) if kind < 0.4 else rng.uniform(0.1, 1.4)
    up = -unit(np.array([rng.normal(0, 0.1), np.cos(pitch), np.sin(pitch)]))
    upright = axes_from(rng.normal(-up, 0.15 if rng.random() < 0.75 else 2), rng.normal(unit(centre_m), 0.6))
    below_m = rng.uniform(0, 0.03)
    if kind < 0.26:
        things, below_m = _person(rng, centre_m, upright, rng.uniform(0.8, 1.1)), rng.uniform(0.35, 1.5)
    elif kind < 0.4:
        scale = 0.08 + 0.4 * rng.random() ** 1.5
        things, below_m = _person(rng, centre_m + up * scale * rng.uniform(0, 1) ** 2, upright, scale), scale
    elif kind < 0.48:
        things, below_m = _gripper(rng, centre_m), rng.uniform(0.05, 0.4)
    elif kind < 0.58:
        things, below_m = _plant(rng, centre_m - up * 0.12, up), rng.uniform(0.1, 0.3)
    elif kind < 0.67:
        things = _soft_toy(rng, centre_m + up * 0.03)
    elif kind < 0.8:
        things = _cloth(rng, centre_m, up)
    else:
        things = props.tool(rng, centre_m, axes_from(up, rng.normal(size=3))) if kind < 0.87 else []
        things += props.thing(rng, centre_m + (kind < 0.87) * rng.normal(0, 0.1, 3), up, rng.uniform(0.04, 0.12))
        below_m = 0
    at_table = kind > 0.26 and not bare and rng.random() < 0.8
    if at_table:
        things += props.table(rng, centre_m - up * below_m, up, np.zeros((1, 3)))
    if not bare and rng.random() < 0.7:
        things += props.room(rng, -up, centre_m[2] + 0.2, framing.half_view)
    return framing.scene(rng, None, things, at_table=at_table and rng.random() < 0.5)
