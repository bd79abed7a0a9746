"""The mix of scenes and sensors that the depth models train on."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from handvox_models.synthesis.at_work import body_scene, work_scene
from handvox_models.synthesis.backdrops import Backdrops
from handvox_models.synthesis.lookalikes import lookalike_scene
from handvox_models.synthesis.scenes import Scene, random_scene

RIMMED_SHARE = 0.3


def _nothing(rng: Generator, *, bare: bool) -> Scene:
    return replace(lookalike_scene(rng, bare=bare), meshes=[], focus_m=None)


_plain = partial(random_scene, lying=0.38)
# Each kind of scene, its share of those that are wholly rendered, and its share of those before a real backdrop.
_Kinds = list[tuple[Callable[..., Scene], float, float]]
_WITH_HANDS: _Kinds = [(_plain, 0.6, 0.4), (work_scene, 0.31, 0.53), (body_scene, 0.09, 0.07)]
_WITHOUT: _Kinds = [(partial(random_scene, hands=False), 0.35, 0), (lookalike_scene, 0.65, 0.2), (_nothing, 0, 0.8)]


def mixed_scene(rng: Generator, backdrops: Backdrops | None = None, *, hands: bool = True) -> Scene:
    """With `backdrops`, real frames stand behind some scenes of both kinds, so "real" does not mean "no hand"."""
    real = backdrops is not None and rng.random() < (0.2 if hands else 0.4)
    kinds = _WITH_HANDS if hands else _WITHOUT
    make = kinds[rng.choice(len(kinds), p=np.array([kind[1:] for kind in kinds])[:, int(real)])][0]
    scene = make(rng, bare=real)
    if backdrops and real:
        centre_m = scene.hands[0].joints_m.mean(0) if hands else None
        scene = replace(scene, backdrop=backdrops.random(rng, scene.pinhole, scene.width, scene.height, centre_m))
    return replace(scene, rimmed=rng.random() < RIMMED_SHARE * (0.4 if make is _plain else 1))
