"""What a hand at work does: its pose, and the thing that it holds, in a right palm's axes."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from handvox.hand.model import PosedHand
from handvox.numerics.arrays import Floats, unit
from handvox.numerics.geometry import axes_from
from handvox_models.synthesis import props
from handvox_models.synthesis.meshes import BALL, BOX, CYLINDER, Mesh, tube
from handvox_models.synthesis.poses import Gesture, grasp_angles, random_angles, resting_angles

_FISTS: list[Gesture] = [
    ("ffff", 11, 0, 2), ("ffff", 6, 0, 2), ("pppp", "beside", 0, 2), ("oooo", 8, -0.3, 2), ("ooff", 7, 0, 2),
    ("eeee", "beside", -0.3, 1), ("offf", 8, 0, 1), ("oopp", "rest", 0, 1), ("ffff", "up", 0, 0.5),
]  # fmt: skip
_POINTS: list[Gesture] = [
    ("|fff", 11, 0, 3), ("|ppp", "beside", 0, 2), ("|ooo", 12, 0, 1.5), ("rfff", 11, 0, 2), ("rppp", "rest", 0, 1),
    ("|fff", "out", 0, 1), ("cfff", "forward", 0, 1), ("tfff", "beside", 0, 0.7), ("||pp", 15, -0.5, 0.7),
    ("offf", 8, 0, 1), ("orrr", 8, 0.3, 1), ("occc", 8, 0, 1), ("|eee", 11, 0, 2.5),
    ("|eee", "tucked", 0, 1.5), ("reee", "beside", 0, 1.5), ("|oee", 11, 0, 1.5), ("|ooo", "tucked", 0, 1),
]  # fmt: skip
_PINCHES: list[Gesture] = [
    ("tttt", 12, -0.4, 1.5), ("tttt", "forward", -0.3, 1.5), ("oooo", 8, -0.3, 2), ("oooo", "forward", 0, 2),
    ("cccc", "forward", 0, 3), ("cccc", "forward", 1, 2), ("offf", 8, 0, 1.5), ("ooff", 12, 0, 1.5),
    ("ffff", 6, 0, 1.5), ("rrrr", "forward", 0.3, 1.5), ("ccpp", "forward", 0, 1), ("occc", 8, 0.2, 1),
]  # fmt: skip
_REACHES: list[Gesture] = [
    ("||||", "wide", -0.3, 3), ("rrrr", "wide", -0.3, 3), ("rrrr", "wide", 0.5, 1), ("||||", "forward", -0.3, 1.5),
    ("cccc", "wide", 0, 1.5), ("||||", "out", -0.4, 1),
]  # fmt: skip
_CLAWS: list[Gesture] = [
    ("cccc", "forward", 1, 2), ("rrrr", "forward", 1, 2), ("cccc", "wide", 0.6, 1), ("rrrr", "forward", 0.3, 1),
]  # fmt: skip
_SKIN_M = 0.007  # from a fingertip's joint to what it touches


@dataclass(frozen=True, eq=False)
class Grip:
    angles: Floats  # (21, 3)
    held: list[Mesh]  # for a hand of the template's size, with its wrist at the origin


def random_grip(rng: Generator, *, pointing: float = 0.1) -> Grip:
    """`pointing` is the share of hands that point or pinch in the air."""
    if rng.random() < pointing:
        return Grip(random_angles(rng, _POINTS), [])
    kind = rng.random()
    if kind < 0.16:
        return Grip(random_angles(rng, _FISTS), [])
    if kind < 0.22:
        return Grip(resting_angles(rng, rng.random()), [])
    if kind < 0.38:
        return Grip(random_angles(rng, _REACHES), [])
    if kind < 0.47:
        return _grip_from_above(rng)
    return power_grip(rng) if kind < 0.67 else _pinch_grip(rng)


def _grip_from_above(rng: Generator) -> Grip:
    """The fingertips around the top of a can, a jar or a box."""
    angles = random_angles(rng, _CLAWS)
    joints_m = PosedHand(angles).joints_m
    middle_m, across = (joints_m[4] + joints_m[12]) / 2, joints_m[12] - joints_m[4]
    axes = axes_from(across, middle_m - joints_m[[0, 5, 17]].mean(0))[:, [1, 2, 0]]
    radius_m, half_m = max(float(np.linalg.norm(across)) / 2 - _SKIN_M, 0.01), rng.uniform(0.015, 0.07)
    solid, top_m = BOX if rng.random() < 0.3 else CYLINDER, middle_m - axes[:, 1] * rng.uniform(0.005, 0.025)
    return Grip(angles, [solid.moved(axes * (radius_m, half_m, radius_m), top_m + axes[:, 1] * half_m)])


def power_grip(rng: Generator) -> Grip:
    """The whole hand around a can, a bottle, or the handle of a pan, a tool or a mug."""
    radius_m = rng.uniform(0.006, 0.02) if rng.random() < 0.5 else rng.uniform(0.02, 0.052)
    axis = unit(rng.normal((1, 0.3, 0), (0, 0.25, 0.15)))
    middle_m = np.array([0, rng.uniform(0.075, 0.11), radius_m + rng.uniform(0.016, 0.03)])
    angles, axes = grasp_angles(rng, middle_m, axis, radius_m), axes_from(axis, rng.normal(size=3))
    start_m = middle_m - axis * rng.uniform(0.03, 0.14)
    end_m = middle_m + axis * rng.uniform(0.03, 0.08 if radius_m > 0.02 else 0.22)
    half_m = np.array([radius_m, np.linalg.norm(end_m - start_m) / 2, radius_m])
    if radius_m > 0.02:
        solid, girth = ((CYLINDER, 1.0), (CYLINDER, 1.0), (BOX, 0.8), (props.bottle(rng), 1.0))[rng.integers(4)]
        return Grip(angles, [solid.moved(axes * half_m * (girth, 1, girth), (start_m + end_m) / 2)])
    held, size_m, kind = [tube(start_m, end_m, np.full(2, radius_m))], rng.uniform(0.035, 0.1), rng.random()
    if kind < 0.45:
        held += props.thing(rng, end_m, axis, size_m)
    elif kind < 0.7:
        beside_m = middle_m + unit(rng.normal((0, 0.8, 0.7), 0.3)) * (size_m * 0.7 + 0.035)
        held = [CYLINDER.moved(axes * size_m * (0.7, rng.uniform(0.6, 1.2), 0.7), beside_m)]
    return Grip(angles, held)


def _pinch_grip(rng: Generator) -> Grip:
    """A lid, a board, a box, a jar, a ball, a pen or cloth between the thumb and the fingers."""
    angles = random_angles(rng, _PINCHES)
    joints_m = PosedHand(angles).joints_m
    fingers_m = min(joints_m[[6, 7, 8, 12]], key=lambda joint_m: np.linalg.norm(joint_m - joints_m[4]))
    middle_m, across = (fingers_m + joints_m[4]) / 2, unit(fingers_m - joints_m[4])
    half_gap_m = max(float(np.linalg.norm(fingers_m - joints_m[4])) / 2 - _SKIN_M, 0.002)
    axes = axes_from(across, rng.normal(unit(middle_m - joints_m[[0, 5, 17]].mean(0)), 0.35))
    side, outward, kind = axes[:, 0], axes[:, 2], rng.random()
    if kind < 0.45:
        half_m = np.array([rng.uniform(0.02, 0.2), half_gap_m, rng.uniform(0.02, 0.16)])
        shift_m = outward * (half_m[2] - rng.uniform(0.01, 0.03)) + side * half_m[0] * rng.uniform(-1, 1)
        held = [BOX.moved(axes * half_m, middle_m + shift_m)]
    elif kind < 0.6:
        size_m = rng.uniform(0.04, 0.16)
        held = [props.heap(rng, middle_m + outward * size_m * 0.8, axes * size_m * (1.3, rng.uniform(0.2, 0.7), 1))]
    elif kind < 0.7:
        held = [BALL.moved(axes * (half_gap_m + 0.004), middle_m)]
    elif kind < 0.88:
        along = outward if rng.random() < 0.6 else side * rng.choice([-1, 1])
        start_m = middle_m - along * (0.02 if along is outward else rng.uniform(0.02, 0.08))
        held = [tube(start_m, middle_m + along * rng.uniform(0.03, 0.22), np.full(2, max(half_gap_m, 0.004)))]
    else:
        held = props.thing(rng, middle_m, outward, rng.uniform(0.03, 0.09))
    return Grip(angles, held)
