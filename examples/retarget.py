"""Drive a robot's hand with dex_retargeting. Usage: python retarget.py SOURCE URDF_FOLDER [ROBOT] [SIDE]

SOURCE is a folder, a recording or a sensor. URDF_FOLDER is robots/hands of github.com/dexsuite/dex-urdf.
"""

import sys

import numpy as np

from handvox import HandTracker, read_frames


def wrist_local(hand):
    """(21, 3) metres from the wrist: x out of the palm, z to the middle knuckle, and y to a right hand's thumb.

    The hand must be in right-handed axes: opencv or openxr.
    """
    joints = hand.joints - hand.joints[0]
    x = np.cross(joints[5], joints[9]) * (1 if hand.side == "right" else -1)
    x, z = x / np.linalg.norm(x), joints[9] / np.linalg.norm(joints[9])
    return joints @ np.stack([x, np.cross(z, x), z], axis=1)


def main(source, urdf_folder, robot="allegro", side="right"):
    from dex_retargeting.constants import HandType, RetargetingType, RobotName, get_default_config_path
    from dex_retargeting.retargeting_config import RetargetingConfig

    RetargetingConfig.set_default_urdf_dir(urdf_folder)
    config = get_default_config_path(RobotName[robot], RetargetingType.vector, HandType[side])
    retargeting, tracker = RetargetingConfig.load_from_file(config).build(), HandTracker()
    origins, targets = retargeting.optimizer.target_link_human_indices
    print("timestamp", *retargeting.joint_names, sep=",")
    for frame in read_frames(source):
        if hand := next((hand for hand in tracker.track(frame).hands if hand.side == side), None):
            joints = wrist_local(hand)
            print(frame.timestamp, *retargeting.retarget(joints[targets] - joints[origins]).round(4), sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
