"""Poses that people really make: a vocabulary, blended and mixed finger by finger, without collisions."""

from functools import cache

import numpy as np
from numpy.random import Generator

from handvox.hand.model import PosedHand
from handvox.hand.skeleton import (
    BONE_COUNT,
    FINGER_BONES,
    FLEXION,
    FOREARM,
    FREE_ANGLES,
    HIGHEST_ANGLES,
    JOINT_POINTS,
    LOWEST_ANGLES,
    SPREAD,
    THUMB_BONES,
)
from handvox.hand.template import template
from handvox.numerics.arrays import Floats, kernel, unit

# Flexion of a finger's three joints, in degrees.
_FINGERS = {
    "|": (2, 2, 0),  # straight
    "^": (-16, 0, -4),  # stretched back
    "r": (18, 24, 12),  # resting
    "c": (28, 42, 25),  # curved
    "o": (48, 55, 32),  # meeting the thumb
    "t": (72, 8, 4),  # bent at the knuckle only
    "h": (8, 85, 58),  # hooked
    "e": (35, 100, 62),  # tucked
    "p": (68, 92, 22),  # pad on the palm
    "f": (84, 100, 60),  # fist
}
# Spread, flexion and twist of the thumb's base, then the flexion of its other two joints.
_THUMBS = {
    "out": (5, -24, -15, 2, -12),
    "up": (20, -16, -25, 8, -20),
    "rest": (0, 2, -5, 15, 8),
    "beside": (24, 2, 0, 18, 5),
    "across": (10, 32, -8, 48, 35),
    "forward": (-28, 20, 10, 12, 18),
    "wide": (-14, -8, 0, 4, -6),
    "tucked": (20, 12, 0, 50, 55),
}
# Index to little finger; the thumb's name or the joint that its tip goes to; how far the fingers fan; a weight.
Gesture = tuple[str, str | int, float, float]
_VOCABULARY: list[Gesture] = [
    ("||||", "out", 1, 5), ("^^^^", "out", 1.2, 2), ("||||", "rest", 0.4, 3), ("||||", "beside", -0.6, 3),
    ("||||", "across", -0.6, 1.5), ("||||", "across", 0.9, 1.5), ("||||", "out", -0.5, 1), ("||||", "tucked", 0.5, 1),
    ("rrrr", "rest", 0.2, 4), ("rrcc", "rest", 0.2, 2), ("rrrr", "out", 1, 2), ("cccc", "forward", -0.3, 2),
    ("cccc", "forward", 1, 2), ("cccc", "rest", 0.5, 1), ("hhhh", "out", 0.5, 1), ("eeee", "across", -0.3, 1),
    ("tttt", "forward", -0.4, 1), ("tttt", 12, -0.4, 0.7), ("tttt", "beside", -0.4, 0.5), ("oooo", 8, -0.3, 1),
    ("oooo", 12, -0.3, 1), ("oooo", "forward", 0, 1.5), ("ffff", 11, 0, 2), ("ffff", 6, 0, 1), ("pppp", "beside", 0, 1),
    ("ffff", "up", 0, 1.5), ("pppp", 14, 0, 0.5), ("ppff", 10, 0, 0.5), ("|fff", 11, 0, 2.5), ("|ppp", "out", 0, 1.5),
    ("|ooo", 12, 0, 1), ("|fff", "beside", 0, 1), ("|fff", "forward", 0, 0.7), ("hfff", 11, 0, 0.7),
    ("tfff", "forward", 0, 0.7), ("||pp", 15, 1.2, 2), ("||pp", 15, -0.8, 1.5), ("||ff", "out", 0.8, 1.2),
    ("hhff", 15, 0.8, 0.4), ("|tff", 10, 0.5, 0.6), ("|||p", 20, 1, 1.5), ("||o|", 16, 0.8, 0.8),
    ("|o||", 12, 0.8, 0.8), ("o|||", 8, 1, 1.5), ("orrr", 8, 0.3, 1.5), ("offf", 8, 0, 1), ("ooff", 12, 0, 0.6),
    ("fff|", 11, 0.3, 1), ("ppp|", "out", 1, 1), ("|pp|", "out", 0.8, 0.8), ("|pp|", 15, 0.5, 0.8),
    ("f|ff", 7, 0, 0.3), ("|t||", "out", 0.8, 0.5), ("t|||", "out", 0.8, 0.4), ("||t|", "out", 0.8, 0.4),
]  # fmt: skip
_FAN = np.array([-11.0, -2.0, 6.0, 17.0])
_THUMB_ANGLES = (THUMB_BONES[[0, 0, 0, 1, 2]], np.array([0, 1, 2, 1, 1]))
_TOUCHING_M = 0.016  # between joint centres whose fingers touch
_COLLIDING_M = 0.0125


def vocabulary_angles(fingers: str, thumb: str, fan: float) -> Floats:
    """(21, 3) radians, from a letter for each finger, the thumb's name, and how far the fingers fan."""
    degrees = np.zeros((BONE_COUNT, 3))
    degrees[FINGER_BONES, FLEXION] = [_FINGERS[finger] for finger in fingers]
    degrees[FINGER_BONES[:, 0], SPREAD] = _FAN * fan
    degrees[_THUMB_ANGLES] = _THUMBS[thumb]
    return np.radians(degrees)


def _entry(rng: Generator, vocabulary: list[Gesture]) -> tuple[Floats, int | None]:
    """One pose of the vocabulary in degrees, and the joint that its thumb reaches for."""
    weights = np.cumsum([entry[3] for entry in vocabulary])
    fingers, thumb, fan, _ = vocabulary[int(np.searchsorted(weights / weights[-1], rng.random()))]
    angles = vocabulary_angles(fingers, thumb if isinstance(thumb, str) else "across", fan + rng.normal(0, 0.25))
    return np.degrees(angles), None if isinstance(thumb, str) else thumb


def _candidate(rng: Generator, vocabulary: list[Gesture]) -> Floats:
    degrees, target = _entry(rng, vocabulary)
    other, _ = _entry(rng, vocabulary)
    way = rng.random()
    if way < 0.3:
        degrees, target = degrees + rng.random() * (other - degrees), None
    elif way < 0.48:
        for bones in (THUMB_BONES, *FINGER_BONES):
            degrees[bones] += np.clip(rng.uniform(-0.7, 1.5), 0, 1) * (other[bones] - degrees[bones])
    looseness = rng.uniform(0.4, 1.5)
    degrees += looseness * rng.normal(size=degrees.shape) * (3.5, 6.5, 3)
    degrees[THUMB_BONES] += looseness * rng.normal(0, 6, (3, 3))
    degrees[FINGER_BONES, FLEXION] += looseness * rng.normal(0, 5, 3)
    knuckles = degrees[FINGER_BONES[:, 0], FLEXION]
    degrees[FINGER_BONES[:, 0], SPREAD] *= np.clip(1.1 - knuckles / 95, 0.15, 1)  # flexed fingers cannot spread
    degrees[[12, 16], FLEXION] = np.array([5, 10]) * (knuckles[3] / 90 + rng.normal(0, 0.3))
    degrees[FOREARM] = rng.normal((0, -8, 0), (12, 26, 9))
    angles = np.clip(np.radians(degrees), LOWEST_ANGLES, HIGHEST_ANGLES)
    return angles if target is None else _reach(rng, angles, target)


def _reach(rng: Generator, angles: Floats, target: int) -> Floats:
    """Move the thumb by a random search until its tip touches the target joint's finger."""
    best = np.inf
    for step in np.geomspace(0.35, 0.06, 24):
        trial = angles.copy()
        trial[THUMB_BONES] += rng.normal(0, step, (3, 3)) * FREE_ANGLES[THUMB_BONES]
        trial = np.clip(trial, LOWEST_ANGLES, HIGHEST_ANGLES)
        joints = PosedHand(trial).joints_m
        cost = abs(np.linalg.norm(joints[4] - joints[target]) - _TOUCHING_M) + 3 * max(0, 0.015 - closest_m(joints))
        if cost < best:
            angles, best = trial, cost
    return angles


@kernel
def closest_m(joints: Floats) -> float:
    """The least distance between the centre lines of two different fingers, or of a finger and the palm."""
    samples = np.empty((5, 10, 3))
    for finger in range(5):
        for i in range(10):
            link, share = min(i // 3, 2), (i - 3 * min(i // 3, 2)) / 3
            for axis in range(3):
                start = joints[1 + 4 * finger + link, axis]
                samples[finger, i, axis] = start + share * (joints[2 + 4 * finger + link, axis] - start)
    least = np.inf
    for finger in range(5):
        for i in range(3, 10):
            x, y, z = samples[finger, i, 0], samples[finger, i, 1], samples[finger, i, 2]
            if -0.04 < x < 0.025 and 0 < y < 0.085:
                least = min(least, max(z - 0.008, 0.0) ** 2)
            for other in range(5):
                if other != finger:
                    for p in samples[other]:
                        least = min(least, (x - p[0]) ** 2 + (y - p[1]) ** 2 + (z - p[2]) ** 2)
    return float(np.sqrt(least))


def random_angles(rng: Generator, vocabulary: list[Gesture] = _VOCABULARY) -> Floats:
    """(21, 3) radians, within the joint limits, with no finger passing through another."""
    while True:
        angles = _candidate(rng, vocabulary)
        if closest_m(PosedHand(angles).joints_m) > _COLLIDING_M:
            return angles


def resting_angles(rng: Generator, curl: float) -> Floats:
    """A hand that lies on something or reaches over it: flat at `curl` 0, half closed at 1."""
    while True:
        thumb = ("out", "rest", "rest", "beside", "forward")[rng.integers(4 + (curl > 0.3))]
        flat, curved = (vocabulary_angles(fingers, thumb, rng.uniform(-0.6, 0.9)) for fingers in ("||||", "cccc"))
        angles = flat + curl * (curved - flat) + np.radians(rng.normal(size=flat.shape) * (2, 5, 2))
        angles[THUMB_BONES] += rng.normal(0, 0.12, (3, 3))
        angles[FOREARM] = np.radians(rng.normal((0, -6, 0), (13, 11, 7)))
        angles = np.clip(angles, LOWEST_ANGLES, HIGHEST_ANGLES)
        if closest_m(PosedHand(angles).joints_m) > _COLLIDING_M:
            return angles


def grasp_angles(rng: Generator, centre_m: Floats, axis: Floats, radius_m: float) -> Floats:
    """Fingers closed until they touch a cylinder, which is given in the palm's axes."""
    opened = np.zeros((BONE_COUNT, 3))
    opened[FINGER_BONES[:, 0], SPREAD] = _FAN * rng.uniform(-0.4, 0.7)
    opened[_THUMB_ANGLES] = -32, 8, 10, 0, -5
    opened += rng.normal(size=opened.shape) * (3, 5, 3)
    opened[FOREARM] = rng.normal((0, -15, 0), (12, 20, 9))
    closing = np.zeros((BONE_COUNT, 3))
    closing[FINGER_BONES, FLEXION] = rng.normal((70, 85, 50), 10)
    closing[_THUMB_ANGLES] = 20, 30, 0, 40, 50
    angles, moving = np.radians(opened), np.ones(5, bool)
    for _ in range(10):
        for bones in np.array([THUMB_BONES, *FINGER_BONES])[moving]:
            angles[bones] += np.radians(closing[bones]) / 10
        angles = np.clip(angles, LOWEST_ANGLES, HIGHEST_ANGLES)
        offsets = PosedHand(angles).joints_m[1:].reshape(5, 4, 3)[:, 2:] - centre_m
        moving &= np.linalg.norm(offsets - (offsets @ axis)[..., None] * axis, axis=-1).min(1) > radius_m + 0.012
    return angles


def random_build(rng: Generator) -> tuple[Floats, Floats]:
    """One person's bone scales (21, 3) and shape (10,), from a child's hand to a very large one."""
    size = rng.uniform(0.66, 0.85) if rng.random() < 0.08 else np.clip(rng.normal(0.96, 0.085), 0.78, 1.2)
    scales = np.full((BONE_COUNT, 3), size)
    fingers = np.r_[THUMB_BONES, FINGER_BONES.ravel()]
    scales[fingers, 1] *= rng.normal(1, 0.045) * rng.normal(1, 0.035, len(fingers))
    scales[fingers, ::2] *= rng.normal(1.04, 0.09)
    scales[:, 0] *= rng.normal(1.03, 0.06)
    scales[:, 2] *= rng.normal(1.01, 0.1)
    return scales, rng.normal(0, 1.1, 10)


@cache
def _thumb_gap() -> Floats:
    """(V, 3): the move, of length 1 at most, that draws back the web between the thumb and the index finger."""
    rest = template()
    joints = rest.points[JOINT_POINTS]
    bones = np.linspace(joints[[1, 2, 3, 0, 5]], joints[[2, 3, 4, 5, 6]], 12).reshape(-1, 3)
    free = (np.linalg.norm(rest.vertices[:, None] - bones, axis=-1).min(1) - 0.007).clip(0, 0.012) / 0.012
    edge = (joints[2] + joints[3]) / 4 + joints[5] / 2
    nearness = np.exp(-np.square(rest.vertices - edge).sum(1) / (2 * 0.024**2))
    moves: Floats = (free * nearness)[:, None] * unit((joints[0] + joints[1]) / 2 - edge)
    return moves / float(np.linalg.norm(moves, axis=1).max())


def random_flesh(rng: Generator) -> Floats:
    """Smooth bulges and hollows (V, 3), most of all on the palm, whose muscles differ by person and by pose."""
    rest = template()
    waves = (
        np.sin(rest.vertices @ rng.normal(0, 38, (3, 5)).astype("f4") + rng.uniform(0, 7, 5).astype("f4")).sum(1) / 1.6
    )
    on_fingers = rest.weights[:, [2, 3, *FINGER_BONES.ravel()]].sum(1)
    heights_m = (waves * rng.uniform(0.001, 0.005) + rng.normal(0.0005, 0.0015)) * (1 - 0.8 * on_fingers)
    flesh_m: Floats = rest.normals * heights_m.clip(-0.006, 0.012)[:, None]
    flesh_m += _thumb_gap() * max(rng.uniform(-0.006, 0.024), 0)
    return flesh_m.astype(np.float32)
