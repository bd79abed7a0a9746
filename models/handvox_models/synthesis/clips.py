"""Staged scenes that change smoothly over time, for the demo and for testing trackers."""

import math
from dataclasses import replace

import numpy as np

from handvox.frames.pinhole import Pinhole
from handvox.hand.skeleton import BONE_COUNT
from handvox.numerics.arrays import Floats
from handvox.numerics.geometry import axes_from
from handvox_models.synthesis import props
from handvox_models.synthesis.meshes import BALL
from handvox_models.synthesis.people import MIRROR_X, Person
from handvox_models.synthesis.poses import vocabulary_angles
from handvox_models.synthesis.scenes import Scene
from handvox_models.synthesis.sensors import Sensor

PINHOLE, WIDTH, HEIGHT = Pinhole(476.0, 476.0, 319.5, 239.5), 640, 480
# A good structured-light sensor.
SENSOR = Sensor(0.3, 0.3, 0.2, edge_loss=0.2, steepest=8, baseline_m=0.02, white_m=0.0008, blotch_m=0.0006, holes=0.1)
_GESTURES = [("||||", "out", 1.0), ("||pp", "tucked", 1.2), ("|fff", "up", 0.0), ("cccc", "forward", 0.6)]


def gesture(phase: float) -> Floats:
    """Angles that pass through an open hand, a V, a point and a claw, and are back at 1."""
    step, share = divmod(phase * len(_GESTURES), 1)
    start, end = (vocabulary_angles(*_GESTURES[(int(step) + i) % len(_GESTURES)]) for i in (0, 1))
    return start + (end - start) * (0.5 - 0.5 * math.cos(math.pi * min(share * 1.4, 1)))


def staged_scene(angles: Floats, centre_m: Floats, sway: float = 0.0, left_centre_m: Floats | None = None) -> Scene:
    """A person before a wall, showing the camera a right palm, and perhaps a left. `sway` turns them, in radians."""
    person = Person(np.random.default_rng(3), np.full((BONE_COUNT, 3), 0.96), np.zeros(10), None)
    palm_axes = axes_from(np.array([0.12 + 0.3 * sway, -1, -0.2]), np.array([sway, 0, -1]))
    origin_m = np.array([0.1, 0.06, 0.88])
    for side, place_m in ((-1, centre_m), (1, left_centre_m)):
        if place_m is not None:
            elbow_m = person.add_hand(angles, palm_axes if side < 0 else MIRROR_X @ palm_axes, place_m)
            person.add_upper_arm(elbow_m, origin_m + (0.18 * side, 0, 0))
        else:
            person.add_upper_arm(origin_m + (0.26 * side, 0.42, 0), origin_m + (0.18 * side, 0.02, 0))
    person.add_body(np.eye(3), origin_m)
    person.meshes.append(BALL.moved(np.diag([0.1, 0.135, 0.135]), origin_m + (0, -0.235, -0.06)))  # a mannequin's head
    wall = props.wall(np.array([0, 0, 1.6]), np.array([0.2, 0, -1]))
    return Scene(PINHOLE, WIDTH, HEIGHT, person.hands, [*person.meshes, wall])


def seen_from(scene: Scene, camera_to_world: Floats) -> Scene:
    """The scene, taken as the world, through a camera at this pose."""
    turn, shift_m = camera_to_world[:3, :3].T, -camera_to_world[:3, :3].T @ camera_to_world[:3, 3]
    hands = [replace(h, palm_axes=turn @ h.palm_axes, wrist_m=turn @ h.wrist_m + shift_m) for h in scene.hands]
    return replace(scene, hands=hands, meshes=[mesh.moved(turn, shift_m) for mesh in scene.meshes])
