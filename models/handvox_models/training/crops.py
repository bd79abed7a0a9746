"""What samples are cut from: hands, rendered or read from a data set."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from numpy.random import Generator

from handvox.errors import BadDataError
from handvox.frames.pinhole import DepthImage
from handvox.modalities.depth_views import shrunken_pinhole
from handvox.numerics.arrays import Floats
from handvox_models.datasets.base import Dataset, Example, Truth
from handvox_models.synthesis.capture import LEAST_SEEN_M2, Capture, capture
from handvox_models.synthesis.scenes import Scene
from handvox_models.synthesis.sensors import Sensor

Hands = Iterator[tuple[DepthImage, Truth]]
Scenes = Callable[..., Scene]  # takes a random generator and, by name, whether the scene has `hands`

_CROP_RADIUS_M = 0.19
_MOST_PIXELS_PER_M = 460  # finer than any voxel
_MOST_TRIES = 1000


def reused[Item](rng: Generator, make: Callable[[], Item], uses: int, pool_size: int = 4000) -> Iterator[Item]:
    """Draw each item about `uses` times, far apart: a render costs more than a new view of it."""
    pool: list[Item] = []
    while len(pool) < pool_size // 8:
        pool.append(make())
        yield pool[-1]
    while True:
        if len(pool) < pool_size:
            pool.append(make())
        else:
            pool[rng.integers(pool_size)] = make()
        for _ in range(uses):
            yield pool[rng.integers(len(pool))]


def crop_around(rng: Generator, scene: Scene, centre_m: Floats, sensor: Sensor | None = None) -> Capture:
    zoom = min(1.0, _MOST_PIXELS_PER_M * centre_m[2] / scene.pinhole.fx)
    return capture(rng, scene, zoom=zoom, around=(centre_m, _CROP_RADIUS_M), sensor=sensor, edited=True)


def hand_crop(rng: Generator, scenes: Scenes) -> Capture:
    """The surroundings of a hand that can be seen."""
    while True:
        scene = scenes(rng)
        crop = crop_around(rng, scene, scene.hands[0].joints_m.mean(0))
        if crop.seen_area_m2(0) > LEAST_SEEN_M2:
            return crop


def rendered_hands(rng: Generator, scenes: Scenes, uses: int, *, mesh: bool) -> Hands:
    make = partial(hand_crop, rng, scenes)
    crops = reused(rng, make, uses) if uses > 1 else iter(make, None)
    return ((crop.depth, Truth.of(crop.hands[0], mesh=mesh)) for crop in crops)


def small_frame(rng: Generator, scene: Scene, *, sensor: Sensor | None = None, edited: bool = False) -> Capture:
    zoom = shrunken_pinhole(scene.pinhole, scene.width, scene.height).fx / scene.pinhole.fx
    return capture(rng, scene, zoom=zoom, sensor=sensor, edited=edited)


def shuffled[Item](rng: Generator, data: Dataset[Item]) -> Iterator[Item]:
    return (data.read(int(index)) for _ in count() for index in rng.permutation(data.count))


def labelled_hands(rng: Generator, data: Dataset[Example], *, mesh: bool) -> Hands:
    without = 0
    for example in shuffled(rng, data):
        hands = [hand for hand in example.hands if not mesh or hand.vertices_m is not None]
        without = 0 if hands else without + 1
        if without > _MOST_TRIES:
            raise BadDataError(f"hardly any frame of the data set has a hand{' with vertices' * mesh}")
        yield from ((example.depth, hand) for hand in hands)
