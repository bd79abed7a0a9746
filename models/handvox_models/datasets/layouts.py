"""A data set's skeleton and mesh, with the typical hand that a model needs of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from handvox.errors import BadDataError
from handvox.hand.layout import Layout, own_layout, skeleton_length_m
from handvox.numerics.arrays import Integers
from handvox.numerics.geometry import axes_from
from handvox_models.datasets.base import Truth

_SAMPLED = 64


def skeleton(parents: dict[str, str | None], upright: tuple[str, str]) -> Layout:
    """Each joint's name with its parent's, the root first. Its positions are still to come from `typical`."""
    names = tuple(parents)
    above = tuple(-1 if parent is None else names.index(parent) for parent in parents.values())
    return Layout(names, above, (names.index(upright[0]), names.index(upright[1])), np.zeros((len(names), 3)))


def own_skeleton() -> Layout:
    """handvox's 21 joints, without its mesh."""
    own = own_layout()
    return Layout(own.joint_names, own.joint_parents, own.upright, own.joints_m)


def typical(
    layout: Layout, count: int, hands: Callable[[int], Sequence[Truth]], faces: Integers | None = None
) -> Layout:
    """The most open of some of the set's hands, as a right hand of their median size, in its palm's axes."""
    sample = [hand for step in range(min(count, _SAMPLED)) for hand in hands(step * count // min(count, _SAMPLED))]
    if not sample:
        raise BadDataError("the data set has no labelled hands")
    length_m = partial(skeleton_length_m, parents=np.array(layout.joint_parents))
    hand = max(sample, key=lambda each: each.joints_m.var(0).sum() / length_m(each.joints_m) ** 2)
    joints_m = hand.joints_m - hand.joints_m[0]
    flattest = np.linalg.svd(joints_m[layout.palm] - joints_m[layout.palm].mean(0))[2][-1]
    axes = axes_from(-layout.down(joints_m), flattest * np.copysign(1, flattest @ joints_m.mean(0)))
    size = np.median([length_m(each.joints_m) for each in sample]) / length_m(joints_m)
    axes = axes * (size if hand.is_right else -size, size, size)
    layout = replace(layout, joints_m=(joints_m @ axes).astype(np.float32))
    if faces is None or hand.vertices_m is None:
        return layout
    vertices_m = ((hand.vertices_m - hand.joints_m[0]) @ axes).astype(np.float32)
    outward = np.linalg.det((vertices_m - vertices_m.mean(0))[faces]).sum() > 0
    return replace(layout, vertices_m=vertices_m, faces=np.array(faces if outward else faces[:, ::-1], np.int32))
