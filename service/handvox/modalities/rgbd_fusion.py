"""What depth and colour each say of a hand, made one."""

from collections.abc import Sequence

import numpy as np

from handvox.backends.base import Buffers
from handvox.frames.color_view import ColorView
from handvox.frames.pinhole import DepthImage
from handvox.modalities.depth_detector import NEAREST_HAND_M
from handvox.modalities.depth_views import shrink
from handvox.modalities.votes import Centres
from handvox.numerics.arrays import Floats
from handvox.pipeline.batch import Job
from handvox.pipeline.poses import POSE_OUTPUTS, Poses

# How much more a picture counts than depth with the same expected error: across the view, and along it.
_COLOR_WEIGHTS = np.array([1.0, 1.0, 0.2])
# A reading's weight falls with this power of its expected error. Independent errors would call for 2. But both networks
# go wrong on the same hidden fingers, so on rendered hands the less sure one adds nothing.
_POWER = 6
_PLACE_WEIGHT = 2  # of a picture over depth, in where the whole hand is across the view; the best on rendered hands
# What a picture adds to a score's logit, within limits. Renders then have no more false hands than in depth.
_EVEN_LOGIT, _LOGIT_WEIGHT, _DOUBT, MOST_SUPPORT = 2.0, 0.7, -2.0, 3.0
_LEAST_CONTRAST = 0.012
_PALM_M, _BEHIND_SKIN_M, _BEFORE_M, _FAR_BEHIND_M = 0.03, 0.015, 0.07, 0.15
_SMALLEST_HAND, _LARGEST_HAND = 0.5, 1.7  # over the typical one, with room for the finder's error


def shows_anything(picture: Floats) -> bool:
    """A crop (3, side, side) that is dark or blank in its middle says nothing of a hand, for or against."""
    quarter = picture.shape[1] // 4
    return bool(picture[:, quarter:-quarter:4, quarter:-quarter:4].mean(0).std() > _LEAST_CONTRAST)


def is_elsewhere(depth: DepthImage, joints_m: Floats, centre_m: Floats) -> bool:
    """Whether the readings under a picture's joints are well before a place or far behind it: it shows another hand.

    A sensor often gives thin fingers the depth of what is behind them, so that side needs more of the joints.
    """
    columns, rows = np.rint(depth.pinhole.project(joints_m)).astype(np.int64).T.copy()
    z_m = depth.sample_m(rows, columns).diagonal()
    apart_m = z_m[z_m > 0] - centre_m[2]
    return bool(
        2 * (apart_m < -_BEFORE_M).sum() > len(apart_m) or 4 * (apart_m > _FAR_BEHIND_M).sum() > 3 * len(apart_m)
    )


def placed_by_depth(job: Job, view: ColorView, hands: Centres) -> Centres:
    """The finder's hands in metres. One that has no readings, or is not of a hand's size at them, is left out."""
    if not hands:
        return []
    z_m, pinhole = shrink(job.view.depth)
    rows, columns = np.nonzero((z_m[::2, ::2] > NEAREST_HAND_M) & (z_m[::2, ::2] < job.max_distance_m))
    points_m = pinhole.unproject(2 * columns, 2 * rows, z_m[2 * rows, 2 * columns])
    pixels, placed = view.project(points_m), Centres()
    for place, logit in hands:
        near_m = points_m[np.square(pixels - place[:2]).sum(1) < (_PALM_M * place[2]) ** 2]
        if not len(near_m):
            continue
        start_m = near_m[near_m[:, 2].argsort()[len(near_m) // 3]]  # the others may be of what is behind the hand
        start_m = start_m * (1 + _BEHIND_SKIN_M / start_m[2])
        start, *steps = view.project(start_m + np.eye(3, k=-1) * _PALM_M)
        per_metre = (steps - start).T / _PALM_M
        if _SMALLEST_HAND**2 < place[2] ** 2 / (abs(np.linalg.det(per_metre)) + 1e-9) < _LARGEST_HAND**2:
            placed.append((start_m + np.append(np.linalg.solve(per_metre, place[:2] - start), 0), logit))
    return placed


def _chance(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def fused(depth: Poses, color: Sequence[Buffers], zoom: float, origins_m: Floats, side_prior: float) -> Poses:
    """Depth's poses with the colour network's outputs on the same regions, each counting as its errors say.

    The crops were `zoom` times the regions' size, and taken from `origins_m` (N, 3).
    """
    regions = depth.regions
    own, other = (
        {name: np.array([row[name] for row in rows], float) for name in POSE_OUTPUTS}
        for rows in (depth.features, color)
    )
    hand_logit, side_logit = other["logits"][:, 0], other["logits"][:, 1] - side_prior
    other["joints"], other["log_errors"] = other["joints"] * zoom, other["log_errors"] + np.log(zoom)
    own_weights = _chance(depth.hand_logit + 2)[:, None] * np.exp(-_POWER * own["log_errors"]) + 1e-9
    weights = _chance(hand_logit - 2)[:, None] * np.exp(-_POWER * other["log_errors"])
    shares = 1 / (1 + own_weights[..., None] / (weights[..., None] * _COLOR_WEIGHTS + 1e-12))

    # A picture shows no distance, and gives each joint's ray, which meets the depth that both agree on.
    own_z, other_z = own["joints"][..., 2:], other["joints"][..., 2:]
    z = own_z + shares[..., 2:] * (other_z + (own_z - other_z).mean(1, keepdims=True) - own_z)
    origins = regions.from_camera(origins_m[:, None])
    across = origins[..., :2] + (other["joints"][..., :2] - origins[..., :2]) * (1 - z / origins[..., 2:])
    apart = across - own["joints"][..., :2]
    moves = shares[..., :2] * apart
    # Hidden fingers hardly move the whole hand's place, so there the two errors are independent.
    weights = _chance(hand_logit - 2)[:, None] * np.exp(-2 * other["log_errors"]) * _PLACE_WEIGHT
    place_share = weights.sum(1) / (weights.sum(1) + np.exp(-2 * own["log_errors"]).sum(1))
    shifts = (place_share[:, None, None] - shares[..., :2]).clip(0) * apart.mean(1, keepdims=True)
    across = own["joints"][..., :2] + moves + shifts

    # The error of a blend grows with how far apart its two readings are. The fit then knows that its bones are short.
    joints, joint_shares, share = np.concatenate([across, z], -1), shares.mean(2), shares.mean((1, 2))
    errors = joint_shares * np.exp(other["log_errors"]) + (1 - joint_shares) * np.exp(own["log_errors"])
    spread = (np.square(np.concatenate([moves, z - own_z], -1)) * (1 - shares) / shares).sum(2)
    both = {
        "joints": joints,
        "log_errors": np.log(np.square(errors) + spread) / 2,
        "palm": own["palm"] + share[:, None, None] * (other["palm"] - own["palm"]),
        "angles": own["angles"] + share[:, None] * (other["angles"] - own["angles"]),
        "logits": np.column_stack([depth.hand_logit, depth.side_logit + _chance(hand_logit) * side_logit]),
    }
    rows = [{name: values[row].astype(np.float32) for name, values in both.items()} for row in range(len(depth))]
    poses = Poses.read(regions, [{**features, **row} for features, row in zip(depth.features, rows, strict=True)])
    poses.color_logit = ((hand_logit - _EVEN_LOGIT) * _LOGIT_WEIGHT).clip(_DOUBT, MOST_SUPPORT)
    return poses
