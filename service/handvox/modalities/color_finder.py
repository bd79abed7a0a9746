"""Where hands may be in whole pictures: each cell of the finder's output votes for a hand's centre and scale.

A cell's four numbers are a logit, the way across and down to the mean joint in `OFFSET_M`, and the logarithm of the
scale over `USUAL_SCALE`. A scale is in pixels a metre, for a hand of the typical size.
"""

import math
from collections.abc import Sequence

import numpy as np

from handvox.backends.base import Backend
from handvox.modalities.color_crop import cropped
from handvox.modalities.votes import Centres, clustered
from handvox.numerics.arrays import Array, Floats
from handvox.voxels.cube import Cube

WIDTH, HEIGHT, CELL_PX = 256, 192, 8
OFFSET_M, USUAL_SCALE = 0.03, 330.0
SURE_LOGIT, _MOST_IN_DOUBT = 0.0, 2  # a doubtful proposal is worth its passes only while there are so few
_BRIGHT, _MOST_GAIN = 0.75, 4  # short of white, since a small hand may be brighter than all else
_LEAST_SCALE = 110  # a hand of 20 pixels; a smaller one cannot be read
_LANDSCAPE, _PORTRAIT = np.eye(3), np.eye(3)[[1, 0, 2]]


def _whole(picture: Array) -> Cube:
    """The finder's view of a picture, in its pixels. A tall picture is transposed, so that it fills more of it."""
    height, width = picture.shape[:2]
    size = max(height, width, min(height, width) * WIDTH / HEIGHT)
    return Cube(np.array([width - 1, height - 1, 0]) / 2, _PORTRAIT if height > width else _LANDSCAPE, size)


def _brightened(view: Floats) -> Floats:
    """The view (3, H, W), in place, with any gain that its brightest hundredth needs to reach `_BRIGHT`."""
    samples = view[:, ::6, ::6].mean(0).ravel()
    rank = len(samples) * 99 // 100
    gain = _BRIGHT / min(max(float(np.partition(samples, rank)[rank]), _BRIGHT / _MOST_GAIN), _BRIGHT)
    return np.minimum(np.multiply(view, gain, out=view), 1, out=view)


def find_in_pictures(
    backend: Backend, prefix: str, pictures: Sequence[Array], min_logit: float, most: Sequence[int]
) -> list[Centres]:
    """The hands of each picture (H, W, 3), as column, row and scale. `prefix` goes before the graph's name."""
    inputs = [{"picture": _brightened(cropped(picture, _whole(picture), WIDTH, HEIGHT))} for picture in pictures]
    answers = zip(pictures, backend.run([prefix + "finder"], inputs, ["votes"]), most, strict=True)
    return [_voted_for(picture, outputs["votes"], min_logit, count) for picture, outputs, count in answers]


def _voted_for(picture: Array, votes: Floats, min_logit: float, most: int) -> Centres:
    rows, columns = np.nonzero(votes[0] > min_logit)
    logits, across, down, log_scale = votes[:, rows, columns]
    step, view = OFFSET_M * USUAL_SCALE * np.exp(log_scale), _whole(picture)
    x, y = (columns + 0.5) * CELL_PX + across * step - WIDTH / 2, (rows + 0.5) * CELL_PX + down * step - HEIGHT / 2
    zoom, found = view.size_m / WIDTH, Centres()
    for place, logit in clustered(np.column_stack([x, y, log_scale]), logits, _squared_m2, most):
        if logit < SURE_LOGIT and len(found) >= _MOST_IN_DOUBT:
            break
        column, row = view.centre_m[:2] + view.axes[:2, :2] @ place[:2] * zoom
        if (scale := USUAL_SCALE * math.exp(place[2]) * zoom) > _LEAST_SCALE:
            found.append((np.array([column, row, scale]), logit))
    return found


def _squared_m2(votes: Floats, one: Floats) -> Floats:
    squares: Floats = np.square(votes[:, :2] - one[:2]).sum(1) / (USUAL_SCALE * math.exp(one[2])) ** 2
    return squares
