"""From fitted hands in the camera's space to the hands that a result holds."""

import numpy as np

from handvox.hand.layout import own_layout
from handvox.hand.openxr import AXIS_SIGNS, quaternions, xr_frames, xr_positions, xr_radii_m
from handvox.hand.skeleton import JOINT_POINTS
from handvox.numerics.arrays import Floats, kernel
from handvox.options import Axes
from handvox.pipeline import smoothing
from handvox.pipeline.accept import score_of
from handvox.pipeline.angles import joint_angles
from handvox.pipeline.batch import Batch
from handvox.pipeline.gestures import read_gestures
from handvox.pipeline.mesh import Surface
from handvox.pipeline.poses import FittedHands, Poses
from handvox.pipeline.track_state import BROKEN_AFTER_S
from handvox.result import Cloud, Hand, Occupancy, OpenXRHand
from handvox.voxels.cube import Cube
from handvox.voxels.occupancy import SHAPE_GRID

_NO_POINTS = np.zeros((0, 3))


def report(batch: Batch, poses: Poses, hands: FittedHands, surfaces: list[Surface]) -> list[list[Hand]]:
    """Each frame's hands: best first or, in a stream, by id. Tracks move on to this frame."""
    jobs, layout, tracks = batch.jobs_of(poses.frame_index), batch.config.layout, poses.tracks.tolist()
    placements, point_count = batch.modality.placements(batch, poses, hands), hands.points_m.shape[1]
    skeletons, shares = _skeletons(hands.points_m, hands.bone_axes, placements), np.ones(len(poses))
    unbroken = [bool(track) and track.unseen_s <= BROKEN_AFTER_S for track in tracks]
    if rows := [row for row, track in enumerate(tracks) if track]:
        index = slice(None) if len(rows) == len(tracks) else rows
        smooth = [job.tracks.smooth for job in jobs if job.tracks]
        skeletons[index], shares[index] = smoothing.advance(
            layout, [tracks[row] for row in rows], smooth, skeletons[index], point_count, poses.errors_m[index]
        )
    joints_m = skeletons.take(JOINT_POINTS, 1) if layout.has_own_joints else skeletons
    pixels = batch.modality.pixels(batch, poses, hands, joints_m).astype(np.float32)

    found: list[list[Hand]] = [[] for _ in batch.jobs]
    columns = poses.frame_index.tolist(), poses.regions.mirrored.tolist(), poses.score_logit.tolist(), shares.tolist()
    for row, (frame, mirrored, logit, share) in enumerate(zip(*columns, strict=True)):
        job, track, surface, placement = jobs[row], tracks[row], surfaces[row], placements[row]
        options, signs, before = job.options, AXIS_SIGNS[job.options.axes], track.surfaces_m if track else {}
        placed = {
            name: _placed(points_m, placement, before.get(name, _NO_POINTS), share, signs)
            for name, points_m in surface.points_m.items()
        }
        if track:
            track.placement, track.surfaces_m = placement, surface.points_m
            if track.id is None:
                continue
        openxr = gestures = angles = occupancy = cloud = None
        if options.openxr or options.gestures or options.angles:
            points_m, bone_axes = (
                skeletons[row, :point_count],
                skeletons[row, point_count:].reshape(-1, 3, 3).swapaxes(1, 2),
            )
            openxr = _openxr(points_m, bone_axes, options.axes) if options.openxr else None
            angles = joint_angles(bone_axes) if options.angles else None
            if options.gestures:
                timed = job.tracks and job.tracks.timestamp is not None and unbroken[row] and job.view.space != "wrist"
                velocity, last = track.velocity if timed else None, track.gestures if unbroken[row] else None
                gestures = read_gestures(joints_m[row], bone_axes, signs, velocity, last)
        if track:
            track.gestures = gestures
        if surface.occupancy_logits is not None:
            occupancy = _occupancy(poses.regions.cubes()[row], surface.occupancy_logits, placement * signs[:, None])
        if surface.cloud_parts is not None:
            cloud = Cloud(placed["cloud"], surface.cloud_parts.astype(np.int32))
        hand = Hand(
            side="right" if mirrored == job.view.mirrored else "left",
            score=round(score_of(logit), 4),
            joints=(joints_m[row] * signs).astype(np.float32),
            pixels=pixels[row],
            confidence=poses.confidence[row],
            id=track.id if track else None,
            vertices=placed["vertices"] if options.mesh else None,
            openxr=openxr,
            gestures=gestures,
            occupancy=occupancy,
            cloud=cloud,
            angles=angles,
        )
        found[frame].append(hand)
    return [sorted(own, key=lambda hand: hand.id or 0) for own in found]


@kernel
def _skeletons(points_m: Floats, bone_axes: Floats, placements: Floats) -> Floats:
    """(N, rows, 3) in the result's space: each hand's points, then the x, y and z of each of its bones."""
    count, points = points_m.shape[:2]
    out = np.zeros((count, points + 3 * bone_axes.shape[1], 3))
    for hand in range(count):
        for row in range(out.shape[1]):
            own = points_m[hand, row] if row < points else bone_axes[hand, (row - points) // 3, :, (row - points) % 3]
            for i in range(3):
                matrix = placements[hand, i]
                value = matrix[0] * own[0] + matrix[1] * own[1] + matrix[2] * own[2] + matrix[3] * (row < points)
                out[hand, row, i] = value if abs(value) > 1e-12 else 0  # so that a wrist at the origin is exactly there
    return out


@kernel
def _placed(points_m: Floats, placement: Floats, before_m: Floats, share: float, signs: Floats) -> Floats:
    """Move `points_m` to the result's space in place, smoothed if as many came before. Returns them in its axes."""
    out, smoothed = np.empty(points_m.shape, np.float32), share < 1 and len(before_m) == len(points_m)
    for row in range(len(points_m)):
        x, y, z = points_m[row, 0], points_m[row, 1], points_m[row, 2]
        for i in range(3):
            value = placement[i, 0] * x + placement[i, 1] * y + placement[i, 2] * z + placement[i, 3]
            points_m[row, i] = before_m[row, i] + share * (value - before_m[row, i]) if smoothed else value
            out[row, i] = points_m[row, i] * signs[i]
    return out


def _occupancy(cube: Cube, logits: Floats, placement: Floats) -> Occupancy:
    grid_to_camera, matrix = np.eye(4), np.eye(4, dtype=np.float32)
    grid_to_camera[:3, :3] = cube.axes * (cube.size_m / SHAPE_GRID)
    grid_to_camera[:3, 3] = cube.to_camera(np.full(3, 1 / SHAPE_GRID - 1))
    matrix[:3] = placement @ grid_to_camera
    return Occupancy((np.tanh(logits / 2) * 127.5 + 128).astype(np.uint8), matrix)


def _openxr(points_m: Floats, bone_axes: Floats, axes: Axes) -> OpenXRHand:
    return OpenXRHand(
        (xr_positions(points_m) * AXIS_SIGNS[axes]).astype(np.float32),
        quaternions(xr_frames(bone_axes, axes)).astype(np.float32),
        (xr_radii_m() * own_layout().size(points_m[JOINT_POINTS])).astype(np.float32),
    )
