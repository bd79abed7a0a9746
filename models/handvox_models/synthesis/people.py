"""A person in front of, or behind, the camera: hands, arms, sleeves, body and head."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from handvox.hand.model import PosedHand
from handvox.hand.skeleton import FOREARM
from handvox.hand.template import template
from handvox.numerics.arrays import Floats, unit
from handvox.numerics.geometry import axes_from
from handvox_models.synthesis.meshes import ARM, BALL, DARK, FIRST_HAND, SCENERY, Mesh, bodies, body, tube
from handvox_models.synthesis.poses import random_angles, random_build, random_flesh

MIRROR_X = np.diag([-1.0, 1.0, 1.0])
_UPPER_ARM_M, _FOREARM_M, _HALF_SHOULDERS_M = 0.29, 0.27, 0.18


@dataclass(eq=False)
class Person:
    """Collects one person's hands and meshes, in the camera's space."""

    rng: Generator
    scales: Floats
    shape: Floats
    sleeve_m: float | None  # how far from the wrist the sleeves start
    flesh_m: Floats | None = None
    hands: list[PosedHand] = field(default_factory=list)
    meshes: list[Mesh] = field(default_factory=list)
    body: Mesh = field(default_factory=body)
    hair_label: int = SCENERY
    creases: float = 0.0  # how deep the folds around its sleeves are, as a share of their radius

    def add_hand(self, angles: Floats, palm_axes: Floats, centre_m: Floats) -> Floats:
        """Add a hand whose mean joint is at `centre_m`, with its forearm. Returns the elbow."""
        hand = PosedHand(angles, palm_axes, scales=self.scales, shape=self.shape, flesh_m=self.flesh_m)
        hand = replace(hand, wrist_m=centre_m - hand.joints_m.mean(0))
        vertices_m, rest, left = hand.vertices_m(forearm=True), template(), not hand.is_right
        self.meshes.append(Mesh(vertices_m[: rest.hand_vertex_count], rest.faces, FIRST_HAND + len(self.hands), left))
        self.meshes.append(Mesh(vertices_m, rest.forearm_faces, ARM, left))
        self.hands.append(hand)

        size = self.scales[FOREARM, 1]
        to_elbow = hand.bone_axes[FOREARM] @ np.array([0.05, -1, 0.06])
        elbow_m: Floats = hand.wrist_m + to_elbow * _FOREARM_M * size
        if self.sleeve_m is not None:
            cuff_m = self.rng.uniform(0.03, 0.05) * size
            self._add_limb(hand.wrist_m + to_elbow * self.sleeve_m, elbow_m, cuff_m, max(cuff_m, 0.05 * size) + 0.005)
        elif self.rng.random() < 0.15:  # a watch
            start_m = hand.wrist_m + to_elbow * self.rng.uniform(0.005, 0.04)
            self.meshes.append(tube(start_m, start_m + to_elbow * 0.025, np.full(2, 0.033 * size), ARM))
        return elbow_m

    def _add_limb(self, start_m: Floats, end_m: Floats, first_m: float, last_m: float) -> None:
        folds = 0.015 if self.sleeve_m is None else self.rng.uniform(0.02, 0.09)
        radii_m = np.linspace(first_m, last_m, 9)[:, None] * self.rng.normal(1, folds, (9, 12))
        if self.creases and self.sleeve_m is not None:
            rings = np.arange(27)[:, None] + np.cumsum(self.rng.normal(0, 0.5, 12))
            radii_m = radii_m.repeat(3, 0) * (1 + self.creases * (1 + np.sin(rings * self.rng.uniform(0.7, 2.2))))
        self.meshes.append(tube(start_m, end_m, radii_m, ARM))
        self.meshes.append(BALL.moved(np.eye(3) * last_m, end_m))

    def add_upper_arm(self, elbow_m: Floats, shoulder_m: Floats) -> None:
        radius_m = self.rng.uniform(0.038, 0.052) + (0 if self.sleeve_m is None else 0.008)
        self.meshes.append(BALL.moved(np.eye(3) * radius_m * 0.95, elbow_m))
        self._add_limb(elbow_m, shoulder_m, radius_m * 0.95, radius_m * 1.2)

    def add_body(self, axes: Floats, origin_m: Floats, *, coat: bool = True) -> None:
        """`axes` are the body's left, down and back, at its size. Clothes and hair roughen the surface."""
        rng, bare = self.rng, self.body
        waves = np.sin(bare.vertices_m @ rng.normal(0, 22, (3, 3)).astype(np.float32)) * np.float32(
            rng.uniform(0, 0.012)
        )
        self.meshes.append(replace(bare, vertices_m=bare.vertices_m + waves).moved(axes, origin_m))
        if rng.random() < 0.6:
            hair = axes * rng.uniform((0.08, 0.08, 0.09), (0.11, 0.14, 0.12))
            crown_m = np.array([0, bare.vertices_m[:, 1].min() + 0.0857, -0.02])
            self.meshes.append(replace(BALL, label=self.hair_label).moved(hair, origin_m + axes @ crown_m))
        if rng.random() < 0.5 and coat:
            bulk = axes * rng.uniform((0.17, 0.3, 0.12), (0.24, 0.5, 0.17))
            self.meshes.append(BALL.moved(bulk, origin_m + axes @ np.array([0, 0.3, -0.02])))

    def attach_to_body(self, elbow_m: Floats, down: Floats, *, second_hand: bool) -> None:
        """Join the first hand's right arm to a body that it does not pass through, if one can be found."""
        rng, hand = self.rng, self.hands[0]
        to_wrist = unit(hand.wrist_m - elbow_m)
        for _ in range(6):
            size = rng.uniform((0.85, 0.85, 0.85), (1.2, 1.1, 1.3))
            back = unit(hand.wrist_m) + rng.normal(0, rng.choice([0.3, 1.0]), 3)
            axes = axes_from(down + rng.normal(0, 0.15, 3), back)
            upper_arm = unit(axes @ rng.normal((0.25, -0.6, 0.55), 0.5))
            shoulder_m = elbow_m + upper_arm * _UPPER_ARM_M
            origin_m = shoulder_m + axes[:, 0] * _HALF_SHOULDERS_M * size[0]
            points = (np.vstack([hand.joints_m, elbow_m]) - origin_m) @ axes / size
            half_width = np.where(points[:, 1] < -0.1, 0.11, 0.19)
            inside = (abs(points[:, 0]) < half_width) & (points[:, 1] > -0.38) & (points[:, 2] > -0.19)
            if upper_arm @ to_wrist < 0.85 and not inside.any():
                break
        else:
            self.add_upper_arm(elbow_m, elbow_m + unit(rng.normal(-to_wrist, 0.5)) * _UPPER_ARM_M)
            return
        self.add_upper_arm(elbow_m, shoulder_m)
        self.add_body(axes * size, origin_m)
        self.add_free_arm(axes, 2 * origin_m - shoulder_m, raised=second_hand)

    def add_free_arm(self, axes: Floats, shoulder_m: Floats, *, raised: bool) -> None:
        """A left arm, built outward from its shoulder. `axes` are the body's left, down and back."""
        rng = self.rng
        elbow_m = shoulder_m + unit(axes @ rng.normal((0.25, 1, -0.4 if raised else 0), 0.22)) * _UPPER_ARM_M
        along = unit(axes @ (rng.normal((0, -0.5, -0.8), 0.45) if raised else rng.normal((0.1, 1, -0.25), 0.15)))
        angles = random_angles(rng)
        upright = PosedHand(angles, scales=self.scales)
        palm_axes = axes_from(along, rng.normal(size=3)) @ MIRROR_X @ upright.bone_axes[FOREARM].T
        wrist_m = elbow_m + along * _FOREARM_M * self.scales[FOREARM, 1]
        centre_m = wrist_m + palm_axes @ upright.joints_m.mean(0)
        if self.has_room_for(centre_m):
            self.add_hand(angles, palm_axes, centre_m)
        self.add_upper_arm(elbow_m, shoulder_m)

    def has_room_for(self, centre_m: Floats) -> bool:
        return all(np.linalg.norm(hand.joints_m.mean(0) - centre_m) > 0.11 for hand in self.hands)


def random_person(rng: Generator, *, varied: bool = False) -> Person:
    """A `varied` one has any of the baked bodies, hair that may give no readings,
    a forearm of any girth, and perhaps baggy sleeves.
    """
    sleeve_m = None if rng.random() < 0.55 else rng.uniform(0, 0.04 if rng.random() < 0.6 else 0.15)
    person = Person(rng, *random_build(rng), sleeve_m, random_flesh(rng))
    if varied:
        person.body, person.hair_label = bodies()[rng.integers(len(bodies()))], DARK if rng.random() < 0.7 else SCENERY
        person.scales[FOREARM, ::2] *= rng.uniform(0.95, 1.35)
        person.creases = max(rng.uniform(-0.1, 0.16), 0)
    return person
