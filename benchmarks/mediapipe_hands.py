"""MediaPipe Hands, as the peer of the other benchmarks. It needs an environment of its own, with mediapipe==0.10.21.

    python benchmarks/mediapipe_hands.py FOLDER > results.jsonl

That writes a folder's hands as `handvox estimate` does, so that one scorer can read both. Where the folder holds depth,
with `color/` and `camera.json`, each hand is placed by the median depth under its joints, as users of RGB-D cameras do.
"""

import json
import sys
import time
from pathlib import Path

import mediapipe
import numpy as np
from PIL import Image

BEHIND_SKIN_M = 0.01


def model(tracked):
    """It tracks one hand, since it would otherwise search every frame for a second."""
    return mediapipe.solutions.hands.Hands(static_image_mode=not tracked, max_num_hands=1 if tracked else 2)


def placed(points, joints_m, depth_m, camera):
    """Pixels (21, 2) and world landmarks to metres, or None where there are no readings under them."""
    columns, rows = np.rint(points).clip(0, np.array(depth_m.shape[::-1]) - 1).astype(int).T
    under_m = depth_m[rows, columns]
    if not under_m.any():
        return None
    z_m = joints_m[:, 2] + np.median((under_m - joints_m[:, 2])[under_m > 0]) + BEHIND_SKIN_M
    across = (points - (camera["cx"], camera["cy"])) / (camera["fx"], camera["fy"])
    return np.column_stack([across * z_m[:, None], z_m])


def hands_in(hands, picture, depth_m=None, camera=None):
    found, (height, width) = hands.process(picture), picture.shape[:2]
    answers = found.multi_hand_landmarks, found.multi_hand_world_landmarks, found.multi_handedness
    for seen, world, side in zip(*(each or () for each in answers), strict=True):
        points, joints_m = (np.array([(p.x, p.y, p.z) for p in each.landmark]) for each in (seen, world))
        points = points[:, :2] * (width, height) - 0.5
        joints_m = joints_m - joints_m[0] if depth_m is None else placed(points, joints_m, depth_m, camera)
        if joints_m is not None:
            yield {
                "side": "right" if side.classification[0].label == "Left" else "left",  # it expects a mirror's view
                "score": side.classification[0].score,
                "joints": joints_m.tolist(),
                "pixels": points.tolist(),
            }


def estimate(folder):
    hands, with_depth = model(tracked=False), (folder / "color").is_dir()
    camera = json.loads((folder / "camera.json").read_text()) if with_depth else None
    for path in sorted(each for each in folder.iterdir() if each.suffix in (".png", ".jpg")):
        picture = Image.open(next((folder / "color").glob(f"{path.stem}.*")) if with_depth else path).convert("RGB")
        depth_m = np.asarray(Image.open(path)) * camera["depth_unit"] if with_depth else None
        yield json.dumps({"source": path.name, "hands": [*hands_in(hands, np.asarray(picture), depth_m, camera)]})


def serve_timings():
    """For each line of input, which names a file of pictures and a mode: the seconds of those that show a hand."""
    models = {"single": model(tracked=False), "tracked": model(tracked=True)}
    for line in sys.stdin:
        mode, path = line.strip().split(" ", 1)
        seconds = []
        for picture in np.load(path):
            started = time.perf_counter()
            if models[mode].process(picture).multi_hand_landmarks:  # a miss skips its second network
                seconds.append(time.perf_counter() - started)
        print(*seconds, flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(*estimate(Path(sys.argv[1])), sep="\n")
    else:
        serve_timings()
