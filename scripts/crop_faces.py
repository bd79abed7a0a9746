"""Adds the faces in a data set's pictures to it, as pictures with no hand, so that a face is never taken for one.

It needs the virtual environment of `label_photos.py`:

    python scripts/crop_faces.py DATA

A face is kept if no labelled joint is near it, and MediaPipe finds no hand in its crop or in the mirror image.
"""

import json
import sys
from pathlib import Path

import mediapipe
import numpy as np
from PIL import Image

REACH = 1.0  # from a face's middle to the edge of its crop, in widths of the face


def main(data: Path) -> None:
    faces = mediapipe.solutions.face_detection.FaceDetection(0.7, model_selection=0)
    hands = mediapipe.solutions.hands.Hands(static_image_mode=True, min_detection_confidence=0.2)
    lines, added = [*map(json.loads, (data / "labels.jsonl").read_text().splitlines())], []
    (data / "faces").mkdir()
    for line in lines:
        picture = Image.open(data / line["source"]).convert("RGB")
        joints = np.reshape([hand["pixels"] for hand in line["hands"]], (-1, 2))
        for face in faces.process(np.asarray(picture)).detections or ():
            box = face.location_data.relative_bounding_box
            middle = np.array([box.xmin + box.width / 2, box.ymin + box.height / 3]) * picture.size
            reach = REACH * box.width * picture.width
            crop = picture.crop(np.array([middle - reach, middle + reach]).clip(0, picture.size).ravel().tolist())
            views = np.asarray(crop), np.fliplr(crop).copy()
            is_clear = (abs(joints - middle).max(1) > 1.05 * reach).all()
            if is_clear and not any(hands.process(view).multi_hand_landmarks for view in views):
                added.append({"source": f"faces/{len(added):04}.jpg", "space": "wrist", "hands": []})
                crop.save(data / added[-1]["source"], quality=92)
    (data / "labels.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines + added))
    print(f"Added {len(added)} faces.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
