"""What depth sensors do to a scene: time of flight, stereo and structured light."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter

from handvox.numerics.arrays import Array, Floats, kernel
from handvox_models.synthesis.meshes import DARK, SCENERY

_TABLE = 512
_EDGE_M, _NOTHING_M = 0.02, 100.0


@dataclass(frozen=True)
class Sensor:
    """Lengths in pixels are the sensor's own. Chances are per pixel."""

    jitter_px: float = 0  # ragged edges
    warp_px: float = 0  # wavy edges
    grow_px: float = 0  # near surfaces spread over their neighbours
    shrink_px: float = 0  # or give way to them
    fuse_px: float = 0  # gaps up to twice this wide are filled
    blur_px: float = 0  # stereo matching windows fuse what is close together...
    blur_range_m: float = 0  # ...within this much depth
    widest_m: float = 0.004  # caps growing and fusing at the hand; blurring reaches 10 mm at most
    flying: float = 0  # chance that an edge pixel lands between two surfaces
    edge_loss: float = 0
    steepest: float = np.inf  # depth change per unit across, beyond which readings drop out
    rim_m: float = 0  # readings are lost this far beside a near surface's edge...
    inner_rim_m: float = 0  # ...and this far within it
    baseline_m: float = 0  # to the projector or second lens, which cannot see behind near things
    white_m: float = 0
    blotch_m: float = 0
    swell_m: float = 0  # skin has little texture to match, so its depth is wrong in patches the size of a thumb
    mismatch_m: float = 0  # or parts of it are matched wrongly, and lie this far behind the rest
    holes: float = 0  # 0 for none, 1 for many
    glare: bool = False  # large parts of the hand return nothing
    patchy: bool = False  # dark, shiny and distant things return only patches and specks
    step_m: float = 0.001  # depth resolution at one metre
    farthest_m: float = 9  # counted from the hand


# Each field's range for time of flight, stereo and structured light. Below zero, an effect is off.
_RANGES = {
    "jitter_px": ((0, 0.45), (0.2, 0.7), (0.2, 0.9)),
    "warp_px": ((0, 0.4), (0.4, 1.8), (0.2, 1.3)),
    "grow_px": ((-1, 0.8), (0, 2), (-0.6, 2.6)),
    "fuse_px": ((0, 0), (0, 3), (-1, 3.5)),
    "blur_px": ((0, 1.2), (1, 4), (0, 3)),
    "blur_range_m": ((0.01, 0.05), (0.015, 0.06), (0.01, 0.03)),
    "flying": ((0, 0.8), (-0.3, 0.3), (0, 0)),
    "edge_loss": ((-0.3, 0.9), (-0.3, 0.6), (-0.4, 0.8)),
    "steepest": ((3, 12), (4, 14), (2.5, 10)),
    "baseline_m": ((-0.04, 0.03), (0.02, 0.06), (0.02, 0.075)),
    "white_m": ((0.0005, 0.003), (0.0003, 0.0015), (0.0002, 0.0015)),
    "blotch_m": ((0, 0.005), (0.001, 0.004), (0, 0.002)),
    "step_m": ((0.001, 0.001), (0.001, 0.003), (0.001, 0.004)),
}
_KIND_SHARES = np.cumsum([0.36, 0.26, 0.31])  # the rest are nearly perfect
# Stereo that matches large windows and is then smoothed: it makes a mitten of a hand, and melts it into a table.
_COARSE_STEREO = {name: ranges[1] for name, ranges in _RANGES.items()} | {
    "grow_px": (-3, 5),
    "shrink_px": (-4, 2.5),
    "fuse_px": (0, 10),
    "blur_px": (3, 10),
    "blur_range_m": (0.025, 0.14),
    "widest_m": (0.005, 0.012),
    "flying": (-0.2, 0.7),
    "swell_m": (-0.005, 0.013),
    "mismatch_m": (-0.12, 0.05),
    "baseline_m": (-0.01, 0.055),
}
_WIDEST_BLUR_M, _WIDEST_SHRINKING_M = 0.01, 0.003


def random_sensor(rng: Generator, *, coarse: bool = False) -> Sensor:
    farthest_m = rng.uniform(0.3, 1.5) if rng.random() < 0.25 else rng.uniform(2.5, 9)
    kind = int(np.searchsorted(_KIND_SHARES, rng.random()))
    if kind == len(_KIND_SHARES) and not coarse:
        return Sensor(white_m=rng.uniform(0, 0.001), farthest_m=farthest_m)
    ranges = _COARSE_STEREO if coarse else {name: each[kind] for name, each in _RANGES.items()}
    values = {name: max(rng.uniform(*bounds), 0) for name, bounds in ranges.items()}
    values["baseline_m"] *= rng.choice([-1, 1])
    holes, patchy, glare = rng.random() ** 3, rng.random() < 0.32, coarse and rng.random() < 0.25
    return Sensor(**values, holes=holes, glare=glare, patchy=patchy, farthest_m=farthest_m)


def with_rims(rng: Generator, sensor: Sensor) -> Sensor:
    """As structured light does at short range, and any sensor whose filter drops doubtful pixels."""
    rim_m, inner_rim_m = rng.uniform(0.002, 0.014), max(rng.uniform(-0.003, 0.005), 0)
    return replace(
        sensor, rim_m=rim_m, inner_rim_m=inner_rim_m, steepest=rng.uniform(1.5, 5), flying=0, swell_m=0, mismatch_m=0
    )


@cache
def _noise_tables() -> tuple[Floats, Floats, Floats]:
    """Tiling noise that frames read at random offsets: uniform, normal, and normal with blobs about 8 pixels wide."""
    rng = np.random.default_rng(0)
    uniform, white = rng.random((_TABLE, _TABLE), np.float32), rng.standard_normal((_TABLE, _TABLE), np.float32)
    smooth = gaussian_filter(white, 4, mode="wrap")
    return uniform, white, smooth / smooth.std()


def sense(
    rng: Generator, sensor: Sensor, exact_m: Floats, labels: Array, focal: float, zoom: float, hand_z_m: float
) -> tuple[Floats, Array]:
    """The reading of an exact render, and its labels. The render has `zoom` pixels for each of the sensor's."""
    uniform, white, smooth = _noise_tables()

    def noise(table: Floats, stride: float = 1) -> Floats:
        return _read(table, rng.random(2) * _TABLE, float(stride), exact_m.shape)

    depth_m, per_m = exact_m, focal / hand_z_m
    if (dark := labels == DARK).any():
        unlit = noise(smooth, 2 / zoom) + noise(white) * np.float32(0.3) < rng.uniform(0.5, 4)
        depth_m, labels = depth_m * ~(dark & unlit), labels * ~dark
    if sensor.rim_m:
        depth_m = depth_m * ~_rims(rng, sensor, depth_m, per_m)
    if sensor.jitter_px:
        grain = rng.choice([1, 0.5]) / min(zoom * 2, 1)
        across, along = (
            noise(white, grain) * np.float32(sensor.jitter_px * zoom)
            + noise(smooth, 2 / zoom) * np.float32(sensor.warp_px * zoom)
            for _ in range(2)
        )
        depth_m, labels = _displace(depth_m, labels, across, along)
    grow_px = min(sensor.grow_px * zoom, max(sensor.widest_m / 2, Sensor.widest_m) * per_m)
    fuse_px = int(min(sensor.fuse_px * zoom, sensor.widest_m * per_m) + 0.3)
    shrink_px = fuse_px + min(sensor.shrink_px * zoom, _WIDEST_SHRINKING_M * per_m)
    for chance in (*[1.0] * fuse_px, *np.arange(grow_px, 0, -1), *np.arange(-shrink_px, 0)):
        chosen = noise(uniform, 0.5) < abs(chance) if abs(chance) < 1 else np.ones(depth_m.shape, bool)
        depth_m, labels = _spread(depth_m, labels, chosen, chance > 0)
    if sensor.swell_m:
        swell_m = noise(smooth, 14 / (rng.uniform(0.025, 0.07) * per_m)) * np.float32(sensor.swell_m)
        depth_m = depth_m + (depth_m > 0) * np.where(
            labels == SCENERY, swell_m / 4, swell_m + np.float32(sensor.swell_m / 2)
        )
    if sensor.mismatch_m:
        wrong = (depth_m > 0) & (labels != SCENERY) & (noise(smooth, 170 / per_m) > rng.uniform(0.3, 1.2))
        depth_m = depth_m + wrong * np.float32(sensor.mismatch_m)
    if radius := round(min(sensor.blur_px * zoom, _WIDEST_BLUR_M * per_m)):
        for _ in range(2):
            depth_m = _blur_and_transpose(depth_m, radius, np.float32(sensor.blur_range_m))
    depth_m = _spoil_edges(
        depth_m, noise(uniform), sensor.flying * zoom, sensor.edge_loss * zoom, sensor.steepest / focal
    )
    if sensor.baseline_m:
        baseline_m = min(abs(sensor.baseline_m), hand_z_m / 11)  # sensors for short range are narrow
        _cast_shadows(depth_m[:, :: 1 if sensor.baseline_m > 0 else -1], baseline_m * focal)
    error_m = noise(white) * np.float32(sensor.white_m)
    error_m += noise(smooth, rng.uniform(0.3, 1.6) / zoom) * np.float32(sensor.blotch_m)
    lost = noise(smooth, rng.uniform(0.4, 2.5) / zoom) + np.float32(0.3) * noise(white) > 3.8 - 2.3 * sensor.holes
    if sensor.glare:
        lost |= (labels != SCENERY) & (
            noise(smooth, 200 / per_m) + np.float32(0.15) * noise(white) > rng.uniform(0.7, 1.6)
        )
    if sensor.patchy:
        patches = noise(smooth, rng.uniform(0.04, 0.4) / zoom) + noise(smooth, 2 / zoom) * np.float32(
            rng.uniform(0.1, 0.6)
        )
        lost |= (labels == SCENERY) & (
            patches + noise(white) * np.float32(rng.uniform(0, 0.4)) > rng.uniform(-0.6, 1.3)
        )
    _measure(depth_m, error_m, lost, sensor.step_m, hand_z_m + sensor.farthest_m)
    return depth_m, labels


def _rims(rng: Generator, sensor: Sensor, depth_m: Floats, per_m: float) -> Array:
    """The pixels near a step in depth, on its far side and on its near side. A rim is wider in one direction."""
    lost = np.zeros(depth_m.shape, bool)
    far_m = np.where(depth_m > 0, depth_m, np.float32(_NOTHING_M))
    for width_m, extreme, values_m in (
        (sensor.rim_m, minimum_filter, far_m),
        (sensor.inner_rim_m, maximum_filter, depth_m),
    ):
        size = (2 * width_m * per_m * rng.uniform(0.7, 1.3, 2) + 1 + rng.random()).astype(int)
        origin = (size * rng.uniform(-0.3, 0.3, 2)).astype(int)
        beside_m = extreme(values_m, tuple(size), origin=tuple(origin))
        lost |= abs(beside_m - depth_m) > (0.012 + 2 * width_m) * np.maximum(depth_m, 1)
    return lost


@kernel
def _read(table: Floats, start: Floats, stride: float, shape: tuple[int, ...]) -> Floats:
    out = np.empty((shape[0], shape[1]), np.float32)
    columns = (start[1] + np.arange(shape[1]) * stride).astype(np.uint32) % np.uint32(_TABLE)
    for i in range(shape[0]):
        source, row = table[int(start[0] + i * stride) % _TABLE], out[i]
        for j in range(shape[1]):
            row[j] = source[columns[j]]
    return out


@kernel
def _displace(depth: Floats, labels: Array, across: Floats, along: Floats) -> tuple[Floats, Array]:
    height, width = depth.shape
    out, out_labels = np.empty_like(depth), np.empty_like(labels)
    for i in range(height):
        for j in range(width):
            row, column = (
                min(max(int(i + along[i, j] + 0.5), 0), height - 1),
                min(max(int(j + across[i, j] + 0.5), 0), width - 1),
            )
            out[i, j], out_labels[i, j] = depth[row, column], labels[row, column]
    return out, out_labels


@kernel
def _spread(depth: Floats, labels: Array, chosen: Array, nearer: bool) -> tuple[Floats, Array]:
    """Across each edge, the nearer surface, or the farther, takes over one pixel. Rows wrap around."""
    out, out_labels = depth.copy(), labels.copy()
    sign, nothing = np.float32(1 if nearer else -1), np.float32(_NOTHING_M)
    width, flat, flat_labels, flat_chosen = depth.shape[1], depth.ravel(), labels.ravel(), chosen.ravel()
    end = len(flat) - width
    own, own_labels, allowed = out.ravel()[width:end], out_labels.ravel()[width:end], flat_chosen[width:end]
    for shift in (-width, width, -1, 1):
        others, other_labels = flat[width + shift : end + shift], flat_labels[width + shift : end + shift]
        for i in range(len(own)):
            z, other = own[i], others[i]
            gap = (z if z > 0 else nothing) - (other if other > 0 else nothing)
            takes = (sign * gap > np.float32(_EDGE_M / 3)) & allowed[i]
            own[i], own_labels[i] = other if takes else z, other_labels[i] if takes else own_labels[i]
    return out, out_labels


@kernel
def _blur_and_transpose(depth: Floats, radius: int, range_m: np.float32) -> Floats:
    height, width = depth.shape
    out, total, count = np.empty((width, height), np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for i in range(height):
        total[:], count[:] = 0, 0
        for row in range(max(i - radius, 0), min(i + radius + 1, height)):
            for j in range(width):
                near = np.float32(abs(depth[row, j] - depth[i, j]) < range_m)
                total[j] += near * depth[row, j]
                count[j] += near
        for j in range(width):
            out[j, i] = total[j] / count[j]
    return out


@kernel
def _spoil_edges(depth: Floats, dice: Floats, flying: float, edge_loss: float, steepest_per_m: float) -> Floats:
    out = depth.copy()
    for i in range(1, depth.shape[0] - 1):
        for j in range(1, depth.shape[1] - 1):
            z, up, down, left, right = depth[i, j], depth[i - 1, j], depth[i + 1, j], depth[i, j - 1], depth[i, j + 1]
            nearest, farthest = min(up, down, left, right), max(up, down, left, right)
            slope = max(min(abs(up - z), abs(down - z)), min(abs(left - z), abs(right - z)))
            if slope > steepest_per_m * z * (0.6 + dice[i, j]):
                out[i, j] = 0
            elif z > 0 and farthest - nearest > _EDGE_M + 2 * slope:
                if dice[i, j] < edge_loss:
                    out[i, j] = 0
                elif 1 - dice[i, j] < flying:
                    share = dice[i, j] * 97 % 1
                    out[i, j] = z + share**3 * (min(farthest - z, 0.25) if nearest > 0 else 0.03)
    return out


@kernel
def _cast_shadows(depth: Floats, disparity_at_1_m: float) -> None:
    for row in depth:
        reached = -np.inf
        for j in range(len(row)):
            if row[j] > 0:
                column = j + disparity_at_1_m / row[j]
                if column < reached - 0.7:
                    row[j] = 0
                reached = max(reached, column)


@kernel
def _measure(depth: Floats, error_m: Floats, lost: Array, step_m: float, farthest_m: float) -> None:
    for i in range(depth.shape[0]):
        for j in range(depth.shape[1]):
            z = depth[i, j]
            if z < 0.08 or z > farthest_m or lost[i, j]:
                depth[i, j] = 0
            else:
                z += error_m[i, j] * (0.5 + 0.7 * z * min(z, 2.0))
                depth[i, j] = 1 / (max(np.rint(1 / (z * step_m)), 1.0) * step_m)
