"""Turn a recording into a trajectory. Usage: python track.py FOLDER_OR_RECORDING [HOST:PORT]"""

import sys

from handvox import Client, read_frames

with Client(*sys.argv[2:]) as client:
    print("timestamp,id,side,x,y,z")
    for result in client.track(read_frames(sys.argv[1])):
        for hand in result.hands:
            print(result.timestamp, hand.id, hand.side, *hand.joints[8], sep=",")  # the index fingertip
