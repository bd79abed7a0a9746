"""The finder's samples and loss: collages of real and rendered pictures, with hands of every size and roll."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import nn
from torch.nn import functional

from handvox.hand.layout import own_layout
from handvox.modalities.color_finder import CELL_PX, HEIGHT, OFFSET_M, USUAL_SCALE, WIDTH
from handvox.numerics.arrays import Array, Floats
from handvox_models.datasets.pictures import Photo, pictured
from handvox_models.synthesis.backgrounds import background_from, random_background
from handvox_models.synthesis.cut_outs import hand_mask
from handvox_models.synthesis.pairs import with_mirror_image
from handvox_models.synthesis.photos import empty_render, hand_render, whole_photograph
from handvox_models.synthesis.shading import SIDE
from handvox_models.training.augment import relit
from handvox_models.training.crops import reused, shuffled
from handvox_models.training.losses import Batch, Figures
from handvox_models.training.samples import Feed, Sample

_MOST_HANDS, _CANVAS = 6, np.array([WIDTH, HEIGHT])
_SCALES = 55, 1400  # pixels a metre: from a hand of a 25th of the width to one that overfills the view
_VOTES_M, _IGNORED_M = 0.035, 0.075  # cells this near a hand's centre vote for it; a ring around them is not scored
_LARGEST_PX = 480
_PAIRED_SHARE = 0.15
_CUT_OUT_SHARE, _CUT_OUT_SCALES = 0.55, (110, 800)  # of the collages; and pixels a metre
_CUT_OUT_M = 0.15  # from a cut-out's centre to its edges
_BESIDE_SHARE, _BESIDE_M = 0.35, (0.08, 0.15)  # of the cut-outs lie this far from another hand
_LEAST_CONTRAST = 9  # the standard deviation of grey around a rendered hand; below it, nobody would see the hand
_WINDOW, _WINDOWS_UNTIL = (160, 128), 0.82  # the rest of a run sees the whole view


@dataclass(frozen=True, eq=False)
class _Piece:
    image: Image.Image
    hands: Floats  # (N, 3): column, row and scale
    is_complete: bool  # it shows no hand that has no label
    cut_out: "_Piece | None" = None  # one of its hands alone


def _piece(rng: Generator, photo: Photo, is_complete: bool, is_real: bool) -> _Piece:
    image = Image.fromarray(photo.pixels)
    hands = [(*hand.pixels.mean(0) + 0.5, own_layout().size(hand.joints)) for hand in photo.hands]
    step = math.ceil(max(image.size) / _LARGEST_PX)
    image, places, alone = image.reduce(step), np.reshape(hands, (-1, 3)) / step, None
    if is_real and len(places) == 1 and (abs(photo.hands[0].pixels / step / image.size - 0.5) < 0.5).all():
        box, masked = _box(places[0], _CUT_OUT_M), image.copy()
        masked.putalpha(hand_mask(rng, image.size, (photo.hands[0].joints + 0.5) / step))
        alone = _Piece(masked.crop(box), places - (*box[:2], 0), True)
    if len(places) == 1 and rng.random() < _PAIRED_SHARE:
        both, centre = with_mirror_image(rng, image, (photo.hands[0].joints + 0.5) / step)
        if ((centre > 0) & (centre < image.size)).all():
            image, places = both, np.array([places[0], (*centre, places[0, 2])])
    return _Piece(image, places, is_complete, alone)


def _box(hand: Floats, reach_m: float) -> tuple[int, int, int, int]:
    left, top, right, bottom = np.rint([*hand[:2] - reach_m * hand[2], *hand[:2] + reach_m * hand[2]]).tolist()
    return left, top, right, bottom


def _rendered(rng: Generator, feed: Feed, places: deque[Array]) -> _Piece:
    texture, background = random_background(rng, places), random_background(rng, places)
    made = (hand_render if rng.random() < 0.75 else empty_render)(rng, texture, feed.scenes)
    pixels = whole_photograph(rng, made, background)
    hands = [pictured(hand, made.pinhole) for hand in made.hands]
    shown = [hand for hand in hands if abs(hand.pixels.mean(0) / SIDE - 0.5).max() < 0.5]
    piece = _piece(rng, Photo("", pixels, shown), len(shown) == len(hands), is_real=False)
    grey = piece.image.convert("L")
    can_be_seen = all(np.asarray(grey.crop(_box(hand, 0.07))).std() > _LEAST_CONTRAST for hand in piece.hands)
    return piece if can_be_seen else _rendered(rng, feed, places)


@cache
def _soft_disc(size: tuple[int, int]) -> Image.Image:
    x, y = (np.linspace(-1, 1, count) for count in size)
    return Image.fromarray(((1 - np.hypot(x, y[:, None])) * 5 * 255).clip(0, 255).astype(np.uint8))


def _decoy(rng: Generator, background: Array) -> _Piece:
    """Of the size of a render, or smaller and oblong; often in the warm colours of skin."""
    size = (SIDE, SIDE) if rng.random() < 0.5 else tuple(rng.integers(SIDE // 3, SIDE, 2).tolist())
    tinted = background * np.array([1.15, 0.85, 0.7], np.float32) if rng.random() < 0.3 else background
    image = Image.fromarray(tinted.clip(0, 255).astype(np.uint8))
    return _Piece(image.resize(size, Image.Resampling.NEAREST), np.zeros((0, 3)), True)


def _paste(rng: Generator, piece: _Piece, zoom: float, at: Floats, soft: bool, canvas: Image.Image) -> Floats:
    """Flipped, turned and stretched, with a hand or its middle `at` a pixel. Returns its hands.

    The canvas's fourth channel is white where the picture surely shows no hand without a label.
    """
    roll = rng.normal(0, 0.15) + (rng.uniform(0, 2 * math.pi) if rng.random() < 0.3 else 0)
    turn = np.array([[math.cos(roll), -math.sin(roll)], [math.sin(roll), math.cos(roll)]])
    matrix = turn * np.exp(rng.normal(0, 0.06, 2)) * (rng.choice([-1, 1]), 1) * zoom
    anchor = piece.hands[rng.integers(len(piece.hands)), :2] if len(piece.hands) else np.divide(piece.image.size, 2)
    shift = at - matrix @ anchor
    image, step = piece.image, max(round(0.8 / zoom), 1)
    image = (image.reduce(step) if step > 1 else image).convert("RGBA")
    if soft:
        image.putalpha(_soft_disc((32, 32)).resize(image.size, Image.Resampling.BILINEAR))
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * piece.image.size @ matrix.T + shift
    low, high = (edge.clip(0, _CANVAS).astype(int) for edge in (corners.min(0), corners.max(0) + 1))
    inverse = np.linalg.inv(matrix * step)
    data = np.column_stack([inverse, inverse @ (low - shift)]).ravel().tolist()
    placed = image.transform(tuple((high - low).tolist()), Image.Transform.AFFINE, data, Image.Resampling.BILINEAR)
    mask = placed.getchannel("A")
    placed.putalpha(255 * piece.is_complete)
    canvas.paste(placed, tuple(low.tolist()), mask)
    return np.column_stack([piece.hands[:, :2] @ matrix.T + shift, piece.hands[:, 2] * zoom])


def _within(rng: Generator, share: float) -> Floats:
    """A pixel in the middle `share` of the view."""
    pixel: Floats = _CANVAS * (0.5 + rng.uniform(-0.5, 0.5, 2) * share)
    return pixel


def _unless_it_hides(
    canvas: Image.Image, hands: Floats, reach_m: float, paste: Callable[[Image.Image], Floats]
) -> tuple[Image.Image, Floats]:
    """The canvas and its hands after a paste, or as they were if that changes anything within `reach_m` of a hand."""
    trial = canvas.copy()
    added, boxes = paste(trial), (_box(hand, reach_m) for hand in hands)
    if all(canvas.crop(box).tobytes() == trial.crop(box).tobytes() for box in boxes):
        return trial, np.concatenate([hands, added])
    return canvas, hands


def _with_a_cut_out(rng: Generator, canvas: Image.Image, hands: Floats, piece: _Piece) -> tuple[Image.Image, Floats]:
    """Anywhere, or beside the first hand and of its size."""
    scale, at = math.exp(rng.uniform(*np.log(_CUT_OUT_SCALES))), _within(rng, 0.7)
    if len(hands) and rng.random() < _BESIDE_SHARE:
        scale, angle = hands[0, 2], rng.normal(rng.choice([0, math.pi]), 0.7)
        at = hands[0, :2] + np.array([math.cos(angle), math.sin(angle)]) * rng.uniform(*_BESIDE_M) * scale
    paste = partial(_paste, rng, piece, scale / piece.hands[0, 2], at.clip(0, _CANVAS), False)
    canvas, shown = _unless_it_hides(canvas, hands, 0.025, paste)
    return canvas, rng.permutation(shown) if len(shown) > len(hands) else hands  # a window holds the first


def _collage(rng: Generator, pieces: Iterator[_Piece], backgrounds: Iterator[Array]) -> Sample:
    """A picture at about its own size or at any other, then small ones where they hide no hand.

    Most small ones are decoys with no hand, so that a thing that stands out is not taken for one.
    """
    canvas = Image.fromarray(next(backgrounds)).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR).convert("RGBA")
    hands: Floats = np.zeros((0, 3))
    with_hands = 1 + rng.choice(3, p=(0.7, 0.25, 0.05))
    for layer in range(with_hands + rng.integers(4)):
        piece = next(pieces) if layer < with_hands else _decoy(rng, next(backgrounds))
        zoom = WIDTH / max(piece.image.size) * math.exp(rng.normal(0.05, 0.25))
        if layer or rng.random() < 0.5:
            scale = math.exp(rng.uniform(*np.log((_SCALES[0], 260) if layer else _SCALES)))
            zoom = min(scale / (piece.hands[0, 2] if len(piece.hands) else 400), 4)
        large = len(piece.hands) and piece.hands[0, 2] * zoom > 500
        at, soft = _within(rng, 0.75 if large else 0.92), zoom < 0.8 and piece.image.width == SIDE
        canvas, hands = _unless_it_hides(canvas, hands, 0.05, partial(_paste, rng, piece, zoom, at, soft))
    if rng.random() < _CUT_OUT_SHARE and (alone := next(filter(None, (p.cut_out for p in islice(pieces, 3))), None)):
        canvas, hands = _with_a_cut_out(rng, canvas, hands, alone)
    pixels, shown = np.array(canvas), _CANVAS / 2
    if (way := rng.random()) < 0.4:  # a wide picture or a square one leaves black bars
        shown = shown * ((1, rng.uniform(0.72, 0.9)) if way < 0.2 else (rng.choice([0.75, 0.75, 0.88]), 1))
        (left, top), (right, bottom) = (np.rint(_CANVAS / 2 + side * shown).astype(int) for side in (-1, 1))
        pixels[:top] = pixels[bottom:] = pixels[:, :left] = pixels[:, right:] = 0
    labels = np.tile((-1e4, -1e4, 1.0, 0), (_MOST_HANDS, 1))
    hands = hands[:_MOST_HANDS]
    labels[: len(hands)] = np.column_stack([hands, (abs(hands[:, :2] - _CANVAS / 2) < shown).all(1)])
    return {"picture": pixels[..., :3].copy(), "hands": labels.astype("f4"), "is_complete": pixels[..., 3] > 127}


def finder_samples(rng: Generator, feed: Feed) -> Iterator[Sample]:
    """`hands` holds each one's column, row and scale, and whether its centre is in view."""
    places: deque[Array] = deque(maxlen=200)  # the data's latest pictures with no hand
    photos: Iterator[Photo] = shuffled(rng, feed.data) if feed.data else iter(())

    def real() -> _Piece:
        photo = next(photos)
        if not photo.hands:
            places.append(background_from(rng, photo.pixels))
        return _piece(rng, photo, not (feed.model_labelled and photo.hands), is_real=True)

    sources = {False: reused(rng, lambda: _rendered(rng, feed, places), 16, 1600), True: reused(rng, real, 3, 800)}
    backgrounds = reused(rng, lambda: random_background(rng, places), 10, 600)
    pieces = (next(sources[feed.draws_data(rng)]) for _ in iter(int, 1))
    while True:
        yield _collage(rng, pieces, backgrounds)


def _in_windows(batch: Batch) -> Batch:
    """Each sample cut down to a window that holds its first hand, which teaches nearly as much in half the time."""
    hands = batch["hands"].clone()
    size, shares = hands.new_tensor(_WINDOW), torch.rand_like(hands[:, 0, :2])
    room = hands.new_tensor((WIDTH, HEIGHT)) - size
    corners = torch.where(hands[:, 0, 3:] > 0, hands[:, 0, :2] - (0.2 + 0.6 * shares) * size, shares * room)
    corners = corners.clamp(0 * room, room).long()
    hands[..., :2] -= corners[:, None]
    hands[..., 3] *= ((hands[..., :2] > 0) & (hands[..., :2] < size)).all(-1)
    columns, rows = (corners[:, [axis]] + torch.arange(_WINDOW[axis], device=hands.device) for axis in (0, 1))
    each = torch.arange(len(hands), device=hands.device)[:, None, None]
    windows = {name: batch[name][each, rows[..., None], columns[:, None]] for name in ("picture", "is_complete")}
    return batch | windows | {"hands": hands}


def finder_loss(network: nn.Module, batch: Batch) -> Figures:
    batch = _in_windows(batch) if batch["progress"] < _WINDOWS_UNTIL else batch
    votes = network(relit(batch["picture"]))
    rows, columns = ((torch.arange(n, device=votes.device) + 0.5) * CELL_PX for n in votes.shape[2:])
    x, y, scale, in_view = batch["hands"][..., None, None].unbind(2)
    across, down = torch.broadcast_tensors(x - columns, y - rows[:, None])
    reach = (_VOTES_M * scale).clamp(min=0.75 * CELL_PX)
    apart, nearest = (torch.hypot(across, down) / reach).min(1, keepdim=True)
    across, down, scale, in_view, reach = (
        each.expand_as(across).take_along_dim(nearest, 1)[:, 0] for each in (across, down, scale, in_view, reach)
    )
    logits, voting, is_clear = votes[:, 0], (apart[:, 0] < 1) * in_view, apart[:, 0] > _IGNORED_M / _VOTES_M
    weights = voting * (CELL_PX / reach) ** 2 / math.pi  # so that each hand counts once, whatever its size
    count = weights.sum().clamp(min=1)

    # Where labels may lack a hand, a sure vote is more likely that hand than a mistake.
    is_complete = batch["is_complete"][:, CELL_PX // 2 :: CELL_PX, CELL_PX // 2 :: CELL_PX]
    trust = torch.where((logits > 0.5) & ~is_complete, 0.2, 1)
    false = functional.softplus(logits) * (0.1 + logits.detach().sigmoid()) * is_clear * trust
    false = false * (WIDTH * HEIGHT / CELL_PX**2 / logits[0].numel())  # a window stands for the whole view
    targets = torch.stack([across / (OFFSET_M * scale), down / (OFFSET_M * scale), (scale / USUAL_SCALE).log()], 1)
    errors = functional.smooth_l1_loss(votes[:, 1:], targets.clamp(-5, 5), reduction="none", beta=0.05)
    placing = (weights * (errors[:, 0] + errors[:, 1] + 4 * errors[:, 2])).sum() / count
    missing = (weights * functional.softplus(-logits)).sum() / count
    return {
        "loss": missing + 0.25 * false.sum() / count + 0.3 * placing,
        "found": (weights * (logits > 0)).sum() / count,
        "false_cells": ((logits > 0) & is_clear).sum() / len(votes),
        "scale_off": (weights * errors[:, 2]).sum().detach() / count,
    }
