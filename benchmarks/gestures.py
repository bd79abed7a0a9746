"""How often `pinching` and `grabbing` hold, on single rendered frames of hands at work that are found."""

from itertools import islice

import numpy as np

from handvox import Camera, HandEstimator
from handvox_models.synthesis.at_work import work_scene
from handvox_models.synthesis.capture import LEAST_SEEN_M2, capture
from handvox_models.synthesis.grips import Grip, power_grip
from handvox_models.synthesis.poses import random_angles, resting_angles

HANDS, FOUND_M = 120, 0.04


def empty_handed(*vocabulary):
    return lambda rng: Grip(random_angles(rng, [*vocabulary]), [])


GRIPS = {
    "Pinches": empty_handed(("orrr", 8, 0.3, 1), ("occc", 8, 0, 1), ("o|||", 8, 0.5, 1)),
    "Makes a fist": empty_handed(("ffff", 11, 0, 1), ("ffff", 6, 0, 1), ("pppp", "beside", 0, 1)),
    "Holds a can or a handle": power_grip,
    "Rests": lambda rng: Grip(resting_angles(rng, rng.random()), []),
    "Points": empty_handed(("|fff", 11, 0, 1), ("|ppp", "beside", 0, 1), ("|fff", "out", 0, 1)),
    "Is flat": empty_handed(("||||", "out", 0, 1), ("||||", "beside", 0, 1)),
}


def states(estimator, grip, rng):
    """Yields `pinching` and `grabbing` of one found hand after another."""
    while True:
        scene = work_scene(rng, grips=lambda rng, pointing: grip(rng))
        frame = capture(rng, scene, zoom=min(640 / scene.width, 1))
        if frame.seen_area_m2(0) > LEAST_SEEN_M2:
            camera = Camera(**vars(frame.depth.pinhole))
            for hand in estimator.estimate(frame.depth.values, camera, gestures=True).hands:
                if np.linalg.norm((hand.joints - scene.hands[0].joints_m).mean(0)) < FOUND_M:
                    yield hand.gestures.pinching, hand.gestures.grabbing


if __name__ == "__main__":
    estimator, rng = HandEstimator(), np.random.default_rng(11)
    for name, grip in GRIPS.items():
        pinching, grabbing = np.mean([*islice(states(estimator, grip, rng), HANDS)], axis=0)
        print(f"| {name} | {pinching:.0%} | {grabbing:.0%} |")
