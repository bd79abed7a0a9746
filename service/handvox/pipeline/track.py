"""Hands through streams: each is looked for where it was, and keeps its id and side.

A pass that is aligned to a hand's last pose tends to find that pose again, whatever is there. So such passes only
place a hand. Belief in it comes from searches that start afresh, as a single frame's does.
"""

import numpy as np

from handvox.numerics.arrays import Floats
from handvox.numerics.geometry import affine, inverted
from handvox.numerics.rows import objects
from handvox.pipeline import accept, refine
from handvox.pipeline.accept import SAME_HAND_M
from handvox.pipeline.batch import Batch, Job
from handvox.pipeline.detect import proposals_at
from handvox.pipeline.poses import Poses, Proposals
from handvox.pipeline.track_state import BROKEN_AFTER_S, PLAINLY_NO_HAND, Track

_SEARCH_EVERY = 8  # frames, while every hand is sure
_SURE = 2.0  # a hand with a lower logit is checked on every frame
_SETTLED = 3.0  # if a search and the followed pass both reach this logit, that pass stands in for the search's last
_SURE_AT_ONCE, _FRAMES_TO_CONFIRM = 1.0, 3  # a new hand below this logit is reported once it has lasted so many frames
_REACH_M, _REACH_M_S = 0.15, 2.0  # how far a hand can have gone while unseen
_LONGEST_PREDICTION_S, _NEAREST_M = 0.1, 0.05
_WRONG_SIDE, _MOST_SIDE_EVIDENCE, _MOST_SIDE_EVIDENCE_A_FRAME = -3.0, 12.0, 3.0


def _in_camera(pairs: list[tuple[Job, Track]], points_m: list[Floats]) -> Floats:
    """Points of tracks, in this frame's camera space. Results about the wrist are placed as in their last frame."""
    placements = [track.placement if job.view.placement is None else job.view.placement for job, track in pairs]
    return affine(np.array(points_m), inverted(np.array(placements)))


def follow(batch: Batch) -> Poses:
    """Read each tracked hand where its motion predicts it. That can lose a hand, but cannot raise its score."""
    frames, pairs = [], []
    for frame, job in enumerate(batch.jobs):
        for track in sorted(job.tracks.following, key=lambda track: -track.belief) if job.tracks else ():
            if track.side_evidence < _WRONG_SIDE if job.side_hint is None else job.side_hint != track.is_right:
                track.side_evidence = 0  # the search that follows reads its side afresh
            else:
                frames.append(frame)
                pairs.append((job, track))
    if not pairs:
        return batch.no_poses()
    tracks = [track for _, track in pairs]
    expected_m = _in_camera(pairs, [t.joints_m + t.velocity * min(t.unseen_s, _LONGEST_PREDICTION_S) for t in tracks])
    poses = refine.read_aligned(batch, np.array(frames), expected_m, np.array([track.is_right for track in tracks]))
    refine.recentre(batch, poses, poses.hand_logit > refine.HOPELESS)
    poses.tracks, poses.score_logit = objects(tracks), np.array([track.belief for track in tracks])
    centres_m, logits, kept = poses.centre_m.tolist(), poses.hand_logit.tolist(), list[int]()
    for row, frame in enumerate(frames):
        is_apart = batch.is_apart(centres_m[row], [centres_m[i] for i in kept if frames[i] == frame], SAME_HAND_M / 2)
        if is_apart and logits[row] > refine.HOPELESS and centres_m[row][2] > _NEAREST_M:
            kept.append(row)
    return poses.keep(kept)


def _is_sure(track: Track, followed_logit: float) -> bool:
    """One search can take a thing for a hand, so a new hand needs more belief, or more searches."""
    is_proven = track.frames >= _FRAMES_TO_CONFIRM or track.belief >= _SETTLED
    return is_proven and min(track.belief, followed_logit) >= _SURE


def frames_to_search(batch: Batch, followed: Poses) -> list[int]:
    """Every single frame, and a stream's if it is time, or if one of its hands is in doubt or has just been lost."""
    centres_m, logits, frames = followed.centre_m.tolist(), followed.hand_logit.tolist(), []
    for frame, (job, rows) in enumerate(zip(batch.jobs, batch.rows_by_frame(followed.frame_index), strict=True)):
        if job.tracks and rows and job.tracks.frames_since_search < _SEARCH_EVERY:
            tracks = [followed.tracks[row] for row in rows]
            all_sure = all(
                _is_sure(track, logits[row]) and accept.is_wanted(job, centres_m[row], track.belief)
                for row, track in zip(rows, tracks, strict=True)
            )
            just_lost = any(track.unseen_s < BROKEN_AFTER_S for track in job.tracks.absent(tracks))
            if all_sure and not (just_lost and len(rows) < job.max_hands):
                continue
        if job.tracks:
            job.tracks.frames_since_search = 0
        frames.append(frame)
    return frames


def recheck(batch: Batch, followed: Poses, frames: list[int], proposals: Proposals) -> Poses:
    """The followed hands, less those that a search of their frame does not bear out."""
    rows = [row for row, frame in enumerate(followed.frame_index.tolist()) if frame in frames]
    if not rows:
        return followed
    for row, logit in zip(rows, _fresh_logits(batch, followed.keep(rows), proposals).tolist(), strict=True):
        followed.tracks[row].weigh(logit)
        followed.score_logit[row] = followed.tracks[row].belief
    centres_m, frame_index, kept = followed.centre_m.tolist(), followed.frame_index.tolist(), list[int]()
    for row, frame in enumerate(frame_index):
        others_m = [centres_m[other] for other in kept if frame_index[other] == frame]
        is_wanted = accept.is_wanted(batch.jobs[frame], centres_m[row], followed.score_logit[row])
        if row not in rows or (is_wanted and batch.is_apart(centres_m[row], others_m, SAME_HAND_M)):
            kept.append(row)
    return followed.keep(kept)


def _fresh_logits(batch: Batch, followed: Poses, proposals: Proposals) -> Floats:
    """The score's logit that a single frame's search gives at each followed hand's place."""
    config, distance_m, places = batch.config, batch.modality.distance_m, []
    proposed_m, rows = proposals.regions.centre_m.tolist(), batch.rows_by_frame(proposals.regions.frame_index)
    for frame, centre_m in zip(followed.frame_index.tolist(), followed.centre_m.tolist(), strict=True):
        near = [row for row in rows[frame] if distance_m(centre_m, proposed_m[row]) < SAME_HAND_M]
        if near and config.accept.detector_weight:
            places.append((frame, proposed_m[near[0]], proposals.detector_logit[near[0]]))
        else:
            places.append((frame, centre_m, config.detect.min_logit - 1))
    first, passed = refine.first_pass(batch, proposals_at(config, places), -PLAINLY_NO_HAND)
    logits, followed = np.full(len(followed), -np.inf), followed[passed]
    fresh = accept.final_logit(config, first.score_logit, followed)
    doubtful = np.minimum(first.score_logit, followed.hand_logit) <= _SETTLED
    if doubtful.any():  # these need an aligned pass of their own
        poses = refine.refine_poses(batch, first[doubtful], -PLAINLY_NO_HAND)
        apart_m = np.array([*map(distance_m, followed.centre_m[doubtful].tolist(), poses.centre_m.tolist())])
        fresh[doubtful] = np.where(apart_m < SAME_HAND_M, poses.score_logit, -np.inf)
    logits[passed] = fresh
    return logits


def associate(batch: Batch, followed: Poses, found: Poses) -> Poses:
    """All hands to measure. In a stream, each found one continues a lost track or starts one, and the best stay."""
    if len(found) and any(job.tracks for job in batch.jobs):
        _identify(batch, followed, found)
    poses, kept = followed.joined(found), []
    tracks: list[Track] = poses.tracks.tolist()
    for job, rows in zip(batch.jobs, batch.rows_by_frame(poses.frame_index), strict=True):
        if job.tracks:
            rows = sorted(rows, key=lambda row: -tracks[row].rank)[: job.max_hands]
            job.tracks.keep([tracks[row] for row in rows])
            for row, track in zip(rows, job.tracks.following, strict=True):
                evidence = min(
                    max(poses.side_logit.item(row), -_MOST_SIDE_EVIDENCE_A_FRAME), _MOST_SIDE_EVIDENCE_A_FRAME
                )
                track.side_evidence = min(track.side_evidence + evidence, _MOST_SIDE_EVIDENCE)
                track.frames += 1
                if track.id is None and (track.belief > _SURE_AT_ONCE or track.frames >= _FRAMES_TO_CONFIRM):
                    track.id = next(job.tracks.ids)
        kept += rows
    return poses.keep(kept)


def _identify(batch: Batch, followed: Poses, found: Poses) -> None:
    """Give each found hand of a stream its track. A lost track's side outweighs what one frame says of it."""
    taken, rivals = set(followed.tracks), dict[int, Track]()
    for row, job in enumerate(batch.jobs_of(found.frame_index)):
        if job.tracks is None:
            continue
        apart_m = {}
        for lost in job.tracks.absent(taken):
            last_m = _in_camera([(job, lost)], [lost.joints_m])[0].mean(0)
            apart_m[lost] = batch.modality.distance_m(found.centre_m[row].tolist(), last_m.tolist())
        is_right, nearest = bool(found.is_right[row]), sorted(apart_m, key=apart_m.__getitem__)
        same = [t for t in nearest if t.is_right == is_right and apart_m[t] < _REACH_M + _REACH_M_S * t.unseen_s]
        other = [t for t in nearest if t.side_evidence > 0 and apart_m[t] < _REACH_M and t.unseen_s < BROKEN_AFTER_S]
        found.tracks[row] = same[0] if same else Track(is_right)
        taken.add(found.tracks[row])
        if other and not same:
            rivals[row] = other[0]
    mirrored = refine.read_again(batch, found, np.isin(np.arange(len(found)), [*rivals]), found.regions.mirrored)
    for place, (row, rival) in enumerate(rivals.items()):
        outweighs = mirrored.side_logit[place] + rival.side_evidence / 3 > found.side_logit[row]
        if outweighs and mirrored.hand_logit[place] > 0 and rival not in taken:
            mirrored.score_logit[place], mirrored.tracks[place] = found.score_logit[row], rival
            found[[row]] = mirrored[[place]]
            taken.add(rival)
    for track, logit in zip(found.tracks, found.score_logit.tolist(), strict=True):
        if track:
            track.belief = logit
