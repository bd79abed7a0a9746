"""Backgrounds and the textures of things: parts of CC0 panoramas, plain surfaces, and heaps of random shapes."""

import string
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from handvox.numerics.arrays import Array

SIDE = 192
_PANORAMAS = 18


@cache
def _panoramas() -> Image.Image:
    with (files("handvox_models.synthesis") / "backgrounds.jpg").open("rb") as file, Image.open(file) as sheet:
        return sheet.convert("RGB")


def random_colour(rng: Generator) -> Array:
    """Linear reflectance: mostly dull, as things are."""
    grey = rng.random() ** 2.2
    colour: Array = (grey + (rng.random(3) ** 2.2 - grey) * rng.random() ** 1.5).clip(0.005, 1)
    return colour


def _ink(rng: Generator) -> tuple[int, ...]:
    return tuple((255 * random_colour(rng) ** (1 / 2.2)).astype(int).tolist())


def _view(rng: Generator) -> Image.Image:
    sheet = _panoramas()
    height = sheet.height // _PANORAMAS
    side = height * rng.uniform(0.3, 1)
    left, top = rng.uniform(0, sheet.width - side), rng.integers(_PANORAMAS) * height + rng.uniform(0, height - side)
    return sheet.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))


def _surface(rng: Generator, roughness: float) -> Image.Image:
    """One colour, unevenly lit, with a grain that may run one way."""
    shape = np.exp(rng.uniform(np.log(3), np.log(SIDE), 2)).astype(int)
    grain, light = (
        np.asarray(
            Image.fromarray(rng.standard_normal(size, np.float32)).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        )
        for size in (tuple(shape), (3, 3))
    )
    shade = 1 + grain * np.float32(roughness) + light * np.float32(rng.uniform(0, 0.15))
    return Image.fromarray((shade[..., None] * np.array(_ink(rng), np.float32)).clip(0, 255).astype(np.uint8))


def _scatter(rng: Generator, picture: Image.Image, count: int) -> None:
    draw, inks = ImageDraw.Draw(picture), [_ink(rng) for _ in range(rng.integers(2, 9))]
    for size in np.sort(4 / rng.uniform(0.04, 1, count))[::-1]:
        centre, ink, kind = rng.uniform(0, SIDE, 2), inks[rng.integers(len(inks))], rng.random()
        corners = rng.normal(centre, size / 2, (4, 2))
        if kind < 0.35:
            draw.polygon(corners.ravel().tolist(), ink)
        elif kind < 0.6:
            draw.ellipse([*corners.min(0), *corners.max(0)], *((ink,) if kind < 0.52 else (None, ink, 3)))
        elif kind < 0.92:
            draw.line([*centre, *rng.normal(centre, 3 * size)], ink, int(rng.integers(1, 10)))
        else:
            draw.text(
                tuple(centre), "".join(rng.choice(list(string.ascii_letters), 7)), ink, font_size=int(size % 24) + 8
            )


def background_from(rng: Generator, picture: Array) -> Array:
    """A random square of a picture that shows no hand."""
    side = min(picture.shape[:2]) * rng.uniform(0.5, 1)
    top, left = rng.random(2) * (np.array(picture.shape[:2]) - side)
    box = left, top, left + side, top + side
    return np.asarray(Image.fromarray(picture).resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))


def random_background(rng: Generator, real: Sequence[Array] = ()) -> Array:
    """(SIDE, SIDE, 3) sRGB bytes. Half are drawn from the `real` ones, if there are any."""
    if real and rng.random() < 0.5:
        return real[int(rng.integers(len(real)))]
    kind = rng.random()
    picture = _view(rng) if kind < 0.4 else _surface(rng, rng.random() ** 3 * 0.25)
    if kind < 0.1 or kind > 0.65:
        _scatter(rng, picture, int(rng.choice([4, 12, 40, 90])))
        picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.5)))
    return np.asarray(picture)


def with_a_thing(rng: Generator, background: Array, texture: Array) -> Array:
    """A background with a shape cut from `texture` in its middle: a box or a lump, often in colours like skin's.

    Without these, whatever stands out in the middle of a crop is taken for a hand.
    """
    count, radii = rng.choice([4, 4, 6, 12]), SIDE * rng.uniform(0.15, 0.42, 2)
    angles = (np.arange(count) + 0.5 + rng.normal(0, 0.1, count)) * 2 * np.pi / count
    corners = np.c_[np.cos(angles), np.sin(angles)] * radii * rng.normal(1, 0.025 * count, (count, 1)) + SIDE / 2
    mask, thing = Image.new("L", (SIDE, SIDE)), Image.fromarray(texture)
    ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), 255)
    if rng.random() < 0.5:  # print
        _scatter(rng, thing, int(rng.choice([12, 40, 90])))
    if rng.random() < 0.65:
        dark, light = (tuple(np.sort(rng.integers(*each, 3))[::-1].tolist()) for each in ((0, 130), (40, 256)))
        warm = ImageOps.colorize(ImageOps.autocontrast(thing.convert("L")), dark, light)
        thing = Image.blend(thing, warm, rng.uniform(0.6, 1))
    behind = Image.fromarray((background * np.float32(rng.choice([1, rng.uniform(0.1, 0.7)]))).astype(np.uint8))
    return np.asarray(Image.composite(thing, behind, mask))
