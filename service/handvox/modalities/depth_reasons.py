"""Why a depth frame shows no hand: above all, the ways in which its values may have been misread."""

import numpy as np

from handvox.modalities.depth_detector import NEAREST_HAND_M
from handvox.modalities.depth_views import shrink
from handvox.numerics.arrays import Array
from handvox.options import Options
from handvox.pipeline.batch import Job

_SAMPLED_ROWS, _LEAST_SAMPLES = 24, 100
_FAR_M = 0.6  # with nothing nearer, the values may be in a finer unit than they are read in


def _has_swapped_bytes(values: Array) -> bool:
    """Neighbouring readings are alike, so the true byte order is the one in which they differ less."""
    if values.dtype != np.uint16:
        return False
    given, swapped = (abs(np.diff(each.astype(int))).clip(max=256).sum() for each in (values, values.byteswap()))
    return bool(given > 3 * swapped + _LEAST_SAMPLES)


def why_no_hand(job: Job) -> str:
    depth, options = job.view.depth, job.options
    z_m, values = shrink(depth)[0], depth.values[:: len(depth.values) // _SAMPLED_ROWS + 1]
    if not len(z_m := z_m[z_m > 0]):
        return "the frame has no readings"
    limit, nearest_m, farthest_m = f"max_distance ({options.max_distance:g} m)", z_m.min(), z_m.max()
    if _has_swapped_bytes(values):
        return "no hand found, and the values are smoother with their two bytes swapped; check the byte order"
    if nearest_m > options.max_distance:
        return f"nearest reading is {nearest_m:.3g} m, past {limit}; come nearer, raise it, or check depth_unit"
    stored = z_m / depth.unit_m
    is_8_bit = stored.max() > 100 and stored.max() < 255.5 and abs(stored - stored.round()).max() < 1e-3
    if farthest_m < NEAREST_HAND_M:
        return f"farthest reading is {farthest_m:.3g} m; check depth_unit"
    reason = f"no hand found among readings from {nearest_m:.2f} to {farthest_m:.2f} m"
    if options.min_score > Options.min_score:
        reason += f" with a score of {options.min_score:g} or more"
    if is_8_bit:
        return f"{reason}; no value passes 255, so this may be an 8-bit picture of depth, not the sensor's own values"
    if farthest_m > options.max_distance:
        reason += f"; those past {limit} were not searched"
    return f"{reason}; if the scene was nearer than that, check depth_unit" if nearest_m > _FAR_M else reason
