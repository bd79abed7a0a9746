"""Procedural skin of every tone: a paler palm, flushed knuckles, nails, and creases."""

from functools import cache

import numpy as np
from numpy.random import Generator

from handvox.hand.layout import own_layout
from handvox.hand.template import template
from handvox.numerics.arrays import Floats

_PALE, _DARK = np.array([0.82, 0.55, 0.44]), np.array([0.09, 0.04, 0.022])  # linear reflectance
_FLUSHED = np.array([0.92, 0.66, 0.68])


def random_tone(rng: Generator) -> Floats:
    tone: Floats = _PALE * (_DARK / _PALE) ** (rng.random() ** 1.5) * np.exp(rng.normal(0, (0.05, 0.07, 0.16)))
    return tone


@cache
def _regions() -> tuple[Floats, Floats, Floats, Floats]:
    """For each vertex: how far it is on the palm's side, near a joint, and on a nail; and its place between joints."""
    rest, layout = template(), own_layout()
    distances_m, along = layout.to_bones(rest.vertices)
    bones, vertices = distances_m.argmin(0), np.arange(len(rest.vertices))
    along, link = along[bones, vertices], (bones - 1) % 4 * (bones > 0)
    palmar = (rest.normals * rest.bone_axes[rest.weights.argmax(1), :, 2]).sum(1)
    near_joint = np.exp(-np.square(rest.vertices[:, None] - layout.joints_m[2:]).sum(-1).min(1) / (2 * 0.011**2))
    nail = (link == 3) * ((along - 0.4) * 8).clip(0, 1) * ((-palmar - 0.45) * 5).clip(0, 1)
    between = np.where(
        link > 0,
        np.sin(np.pi * (link + along.clip(0, 0.8 + 0.2 * (link < 3)) - 1.35 * (link == 1) * (1 - along) / 3)),
        -0.6,
    )
    on_hand = (rest.vertices[:, 1] / 0.02 + 1).clip(0, 1)
    return (palmar * 2 + 0.5).clip(0, 1) * on_hand, near_joint, nail, between


def skin_paint(rng: Generator, tone: Floats) -> Floats:
    """(V, 5) for the hand and forearm: reflectance, then two fields that draw a line where they cross zero."""
    (palmar, near_joint, nail, between), points_m = _regions(), template().vertices
    waves = np.sin(points_m @ (rng.normal(size=(3, 6)) * (30, 60, 120, 200, 70, 45)) + rng.uniform(0, 7, 6))
    palm_tone = tone * (_PALE / tone) ** rng.uniform(0, 0.6) * rng.uniform(0.9, 1.1)
    colours = tone + palmar[:, None] * (palm_tone - tone)
    flush = near_joint * rng.uniform(0, 1) + waves[:, 0] * rng.uniform(0, 0.3)
    colours *= (1 + flush[:, None] * (_FLUSHED - 1)) * (1 + waves[:, 1:4].sum(1, keepdims=True) * rng.uniform(0, 0.07))
    nail_tone = rng.random(3) ** 2 if rng.random() < 0.06 else (palm_tone + _PALE) / 2 * (1.1, 1, 1.1)
    colours += nail[:, None] * (nail_tone - colours)
    on_palm = (palmar > 0.5) & (points_m[:, 1] < 0.095)
    lines = np.where(on_palm | (rng.random() < 0.3), waves[:, 4] + waves[:, 5], np.nan)
    return np.column_stack([colours, between, np.nan_to_num(lines, nan=9)]).astype(np.float32)
