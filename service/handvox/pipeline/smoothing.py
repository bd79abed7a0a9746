"""One Euro smoothing (Casiez, Roussel and Vogel, 2012) of whole hands, and the palm's velocity.

The fastest point sets one cutoff for a hand's joints, rotations and vertices, so that the mesh stays on its joints.
"""

import math

import numpy as np

from handvox.hand.layout import Layout
from handvox.hand.skeleton import JOINT_POINTS
from handvox.numerics.arrays import Floats, Integers, inner_kernel, kernel
from handvox.pipeline.track_state import BROKEN_AFTER_S, Track

_STILL_CUTOFF_HZ = 0.8
_HZ_PER_M_S = 260.0
_SPEED_CUTOFF_HZ = 1.2
_NOISE_SHARE = 0.8  # of the expected error a second: the speed that sensor noise alone gives a whole hand
_NEW_VELOCITY_SHARE = 0.6


def advance(
    layout: Layout, tracks: list[Track], smooth: list[bool], skeletons: Floats, point_count: int, errors_m: Floats
) -> tuple[Floats, Floats]:
    """Move the tracks on to this frame. Returns the smoothed skeletons, and the share that this frame has in each.

    `skeletons` (N, rows, 3) are in the result's space: so many points in metres, then the rows of the bones' axes.
    """
    joints = JOINT_POINTS if layout.has_own_joints else np.arange(point_count)
    fresh = np.zeros((3, *skeletons.shape[1:]))
    states = np.array([fresh if track.filter_state is None else track.filter_state for track in tracks])
    velocities, seconds = np.array([track.velocity for track in tracks]), np.array([track.unseen_s for track in tracks])
    shares = _filtered(
        skeletons, point_count, joints[layout.palm], errors_m, seconds, np.array(smooth), states, velocities
    )
    for track, state, velocity in zip(tracks, states, velocities, strict=True):
        track.filter_state, track.joints_m, track.velocity, track.unseen_s = (
            state,
            state[0].take(joints, 0),
            velocity,
            0.0,
        )
    return states[:, 0], shares


@inner_kernel
def _share(cutoff_hz: float, seconds: float) -> float:
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * seconds))


@kernel
def _filtered(
    skeletons: Floats,
    points: int,
    palm: Integers,
    errors_m: Floats,
    seconds: Floats,
    smooth: Floats,
    states: Floats,
    velocities: Floats,
) -> Floats:
    """Updates `states` (N, 3, rows, 3): the smoothed skeleton, the raw one, and its points' velocities."""
    shares = np.ones(len(skeletons))
    for hand in range(len(skeletons)):
        raw, smoothed, last, speeds = skeletons[hand], states[hand, 0], states[hand, 1], states[hand, 2]
        broken, fastest, whole = seconds[hand] > BROKEN_AFTER_S, 0.0, np.zeros(3)
        for point in range(points):
            for i in range(3):
                change = (raw[point, i] - last[point, i]) / seconds[hand] - speeds[point, i]
                speeds[point, i] = (
                    0.0 if broken else speeds[point, i] + _share(_SPEED_CUTOFF_HZ, seconds[hand]) * change
                )
                whole[i] += speeds[point, i] / points
            fastest = max(fastest, math.sqrt(speeds[point, 0] ** 2 + speeds[point, 1] ** 2 + speeds[point, 2] ** 2))
        if smooth[hand] and not broken:
            noise = _NOISE_SHARE * errors_m[hand].mean()
            speed = max(fastest - 5 * noise, math.sqrt(whole[0] ** 2 + whole[1] ** 2 + whole[2] ** 2) - noise, 0.0)
            shares[hand] = _share(_STILL_CUTOFF_HZ + _HZ_PER_M_S * speed, seconds[hand])
        for i in range(3):
            moved_m = 0.0
            for point in palm:
                moved_m += shares[hand] * (raw[point, i] - smoothed[point, i]) / len(palm)
            change = moved_m / seconds[hand] - velocities[hand, i]
            velocities[hand, i] = 0.0 if broken else velocities[hand, i] + _NEW_VELOCITY_SHARE * change
            for row in range(len(raw)):
                smoothed[row, i] += shares[hand] * (raw[row, i] - smoothed[row, i])
                last[row, i] = raw[row, i]
    return shares
