"""The pipeline, over all hands of all frames in a batch."""

from handvox.pipeline import accept, detect, fit, mesh, refine, results, track
from handvox.pipeline.batch import Batch
from handvox.pipeline.poses import Poses
from handvox.result import Hand


def find_hands(batch: Batch) -> Poses:
    """A single frame is searched. A stream's hands are followed, and its frame is searched only now and then."""
    followed = track.follow(batch)
    frames, found = track.frames_to_search(batch, followed), batch.no_poses()
    if frames:
        proposals = batch.modality.detect(batch, frames)
        followed = track.recheck(batch, followed, frames, proposals)
        proposals = detect.unexplained(batch, proposals, followed)
        poses, rows = refine.first_pass(batch, proposals)  # voxelize and pose
        poses = refine.refine_poses(batch, poses)  # and again, in regions that are aligned to the first answers
        found = accept.new_hands(batch, poses, proposals[rows], followed)
    return refine.guided_pass(batch, track.associate(batch, followed, found))


def estimate_hands(batch: Batch) -> list[list[Hand]]:
    """Each frame's hands: detect, voxelize, pose, fit, shape and register."""
    poses = find_hands(batch)
    if not len(poses):
        return [[] for _ in batch.jobs]
    hands = fit.fit_hands(batch, poses)
    shapes = mesh.estimate_shapes(batch, poses, hands)
    surfaces = mesh.register_shapes(batch, poses, shapes)
    return results.report(batch, poses, hands, surfaces)
