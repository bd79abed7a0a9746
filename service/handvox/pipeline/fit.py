"""The hand model, fitted to the joints and to what else a modality offers: a hand that a person could make."""

from contextlib import AbstractContextManager

import numpy as np

from handvox.hand.kinematics import unpack
from handvox.hand.layout import own_layout
from handvox.hand.model import PosedHand
from handvox.hand.parameters import PROPORTIONS, SHAPE, fitted_skeleton, parameter_bounds
from handvox.hand.skeleton import (
    BONE_COUNT,
    FINGER_BONES,
    FLEXION,
    FREE_ANGLES,
    HIGHEST_ANGLES,
    JOINT_PARENTS,
    JOINT_POINTS,
    LOWEST_ANGLES,
)
from handvox.hand.solver import solve_hands
from handvox.hand.surface_samples import no_samples, surface_samples
from handvox.numerics.arrays import Floats
from handvox.numerics.compiling import compiled_aside, wait_for
from handvox.numerics.geometry import axes_from
from handvox.pipeline.batch import Batch
from handvox.pipeline.poses import FittedHands, FitTerms, Poses

ERROR_PER_AXIS = 0.45  # of a joint's expected error; below 1/sqrt(3), since neighbours err together
_STEPS, _STEPS_FROM_AFAR = 3, 14
_MOST_FRAMES = 90  # that a track's proportions count for
_UNKNOWN_PROPORTIONS = np.zeros(len(PROPORTIONS) + 1)


def _solve(
    terms: FitTerms, *priors: Floats, steps: int, depth_steps: int = 0, parts_fingers: bool = True
) -> tuple[Floats, ...]:
    samples = surface_samples() if depth_steps else no_samples()
    model, (palm_axes, angles, known, bounds) = (fitted_skeleton(), samples, own_layout().bones[1]), priors
    given = terms.joints_m, terms.errors_m, terms.readings, terms.windows
    wait_for(solve_hands)
    return solve_hands(*model, given, palm_axes, angles, known, bounds, steps, depth_steps, parts_fingers)


def fit_hands(batch: Batch, poses: Poses) -> FittedHands:
    """Gauss-Newton from the network's own rotations, trusting each joint as far as the network does.

    A track's proportions hold its bones steady, and learn from this frame.
    """
    config, count = batch.config.fit, len(poses)
    if not batch.config.layout.has_own_joints:
        bone_axes, skinning, shape = (np.zeros((count, 0, *each)) for each in ((3, 3), (3, 4), ()))
        return FittedHands(poses.joints_m, bone_axes, skinning, shape, poses.joints_m)
    terms, bounds = (
        batch.modality.fit_terms(batch, poses),
        parameter_bounds(config.angle_error, config.proportion_error),
    )
    known = np.array([track.proportions if track else _UNKNOWN_PROPORTIONS for track in poses.tracks])
    steps = _STEPS if config.enabled else 0
    points_m, bone_axes, skinning, parameters, _ = _solve(
        terms,
        poses.palm_axes,
        poses.angles,
        known,
        bounds,
        steps=steps,
        depth_steps=config.depth_steps,
        parts_fingers=config.parts_fingers,
    )
    for row, track in enumerate(poses.tracks):
        if track:  # a doubtful frame counts for little
            track.proportions[:-1] = parameters[row].take(PROPORTIONS)
            track.proportions[-1] = min(known[row, -1] + min(poses.confidence[row].tolist()), _MOST_FRAMES)
    joints_m = points_m.take(JOINT_POINTS, 1)
    if not (config.enabled and config.reports_joints):
        points_m[:, JOINT_POINTS] = poses.joints_m
    return FittedHands(points_m, bone_axes, skinning, parameters[:, SHAPE], joints_m)


def _solve_from_afar(joints_m: Floats, is_right: bool, error_m: float) -> tuple[Floats, ...]:
    joints_m, signs = np.array(joints_m, float), (1 if is_right else -1, 1, 1)
    along = joints_m[9] - joints_m[0]
    palm_axes = axes_from(along, np.cross(joints_m[5] - joints_m[17], along) * signs[0]) * signs
    bones = (joints_m[5:] - joints_m[JOINT_PARENTS[5:]]).reshape(4, 4, 3)
    in_palm, angles = bones @ palm_axes, np.zeros((BONE_COUNT, 3))
    angles[FINGER_BONES, FLEXION] = np.diff(np.unwrap(np.arctan2(in_palm[..., 2], in_palm[..., 1])))
    start = angles.clip(LOWEST_ANGLES, HIGHEST_ANGLES)[FREE_ANGLES].astype(np.float32)
    terms = FitTerms.of_joints(joints_m[None], np.full((1, *joints_m.shape), error_m))
    priors = palm_axes[None], start[None], _UNKNOWN_PROPORTIONS[None], parameter_bounds(0.4, 1)
    return _solve(terms, *priors, steps=_STEPS_FROM_AFAR)


def fit_to_joints(joints_m: Floats, is_right: bool, error_m: float = 0.002) -> PosedHand:
    """The hand model on 21 labelled joints (21, 3), with nothing else to start from."""
    points_m, _, _, parameters, palm_axes = _solve_from_afar(joints_m, is_right, error_m)
    fitted_angles, scales, _ = unpack(parameters[0], fitted_skeleton())
    return PosedHand(fitted_angles, palm_axes[0], points_m[0, 0], scales, parameters[0, SHAPE])


def solver_compiled_aside() -> AbstractContextManager[None]:
    """For a command: on a first run, the solver takes as long to compile as all the other kernels."""
    return compiled_aside(solve_hands, _fit_the_template)


def _fit_the_template() -> None:
    _solve_from_afar(own_layout().joints_m, True, 1.0)
