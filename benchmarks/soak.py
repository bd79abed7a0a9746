"""Good and corrupt frames and rude disconnects, over every transport, against a server that this starts on loopback.

Exits 1 if the server ends or logs an error, an answer is lost or wrong, or anything is left open.
"""

import argparse
import json
import random
import re
import socket
import struct
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import grpc
import httpx
import numpy as np
from samples import encoded, picture
from streams import resident_mb, server
from websockets.sync.client import connect

from handvox import Client
from handvox.bench.timing import moving_frames
from handvox.frames.array_files import encode_npy
from handvox.frames.decode import encode_lossless
from handvox.v1 import hand_service_pb2 as pb
from handvox.v1.hand_service_pb2_grpc import HandServiceStub

FRAMES, CAMERA = moving_frames(20)
LENS = CAMERA.given()
DEPTHS = [encode(frame.depth) for frame in FRAMES for encode in (encode_lossless, encode_npy)]
JPEG = encoded(picture(640, 480), "JPEG")


def mixed(rng, good=DEPTHS):
    """Up to 40 files, and whether each is whole."""
    for _ in range(rng.randint(1, 40)):
        data = rng.choice(good)
        broken = rng.choice([data[: rng.randrange(len(data) // 2)], rng.randbytes(rng.randrange(1, 9999))])
        yield (data, True) if rng.random() < 0.8 else (broken, False)


def checked(files, answers):
    """`answers` are each frame's hands and error."""
    assert [(len(hands), bool(error)) for hands, error in answers] == [(whole, not whole) for _, whole in files]
    return Counter("good frames" if whole else "corrupt frames" for _, whole in files)


def grpc_recording(rng, addresses):
    files, options = list(mixed(rng)), {"mesh": True, "registration": rng.choice(["gcn", "none"])}
    requests = (
        pb.TrackRequest(frame={"data": data}, camera=LENS, options=options, recording=True) for data, _ in files
    )
    with grpc.insecure_channel(addresses["grpc"]) as channel:
        results = [response.result for response in HandServiceStub(channel).Track(requests, timeout=60)]
    assert [result.frame for result in results] == list(range(len(files)))
    return checked(files, [(result.hands, result.error.code) for result in results])


def websocket_recording(rng, addresses):
    files, url = (
        list(mixed(rng)),
        f"{addresses['http'].replace('http', 'ws')}/v1/track?{urlencode(LENS)}&recording=true",
    )
    with connect(url, proxy=None) as stream:
        results = [json.loads(stream.send(data) or stream.recv(60)) for data, _ in files]
    return checked(files, [(result["hands"], result.get("error")) for result in results])


def rest_requests(rng, addresses):
    query, good = rng.choice([(LENS | {"cloud": True}, DEPTHS), ({"model": "color"}, [JPEG])])
    files = list(mixed(rng, good))
    with httpx.Client(base_url=addresses["http"], timeout=60, trust_env=False) as http:
        results = [http.post("/v1/estimate", params=query, content=data).json() for data, _ in files]
    return checked(files, [(result.get("hands", ()), result.get("error")) for result in results])


def leaving_grpc(rng, addresses):
    with Client(addresses["grpc"]) as client, closing(client.track(FRAMES, CAMERA, live=True, mesh=True)) as results:
        assert next(results).hands
    with grpc.insecure_channel(addresses["grpc"]) as channel, suppress(grpc.RpcError):
        request = pb.EstimateRequest(frame={"data": DEPTHS[0]}, camera=LENS)
        HandServiceStub(channel).Estimate(request, timeout=rng.uniform(0.001, 0.03))
    return Counter(disconnects=2)


def leaving_http(rng, addresses):
    url, data = urlsplit(addresses["http"]), rng.choice(DEPTHS)
    with connect(f"ws://{url.netloc}/v1/track?{urlencode(LENS)}", proxy=None) as stream:
        stream.send(data)
        stream.socket.shutdown(socket.SHUT_RDWR)
    with socket.create_connection((url.hostname, url.port)) as upload:
        head = f"POST /v1/estimate?{urlencode(LENS)} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(data)}\r\n\r\n"
        upload.sendall(head.encode() + data[: rng.choice([len(data), len(data) // 2])])
        upload.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # closing then resets it
    return Counter(disconnects=2)


def caller(seed, addresses, until):
    rng, counts = random.Random(seed), Counter()
    while time.monotonic() < until:
        act = rng.choice([grpc_recording, websocket_recording, rest_requests, leaving_grpc, leaving_http])
        counts += act(rng, addresses)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds, sizes_mb = parser.parse_args().minutes * 60, []
    with server("--model", "depth", "--model", "color") as (process, addresses, _), ThreadPoolExecutor() as pool:
        until = time.monotonic() + seconds
        callers = [pool.submit(caller, seed, addresses, until) for seed in range(3)]
        while not any(each.done() for each in callers):
            sizes_mb.append(resident_mb(process))
            time.sleep(seconds / 400)
        print(dict(sum((each.result() for each in callers), Counter())))
        print("Median MB in each tenth:", *(f"{np.median(part):.0f}" for part in np.array_split(sizes_mb, 10)))
        time.sleep(1)
        metrics = httpx.get(f"{addresses['http']}/metrics", trust_env=False).text
        streams, files = (
            float(re.search(rf"(?m)^{n} (.*)", metrics)[1]) for n in ("handvox_streams", "process_open_fds")
        )
        errors = re.findall(r'.*"level":"error".*', Path(addresses["log"]).read_text())
        print(f"Left open: {streams:.0f} streams and {files:.0f} files. Errors logged: {len(errors)}", *errors[:3])
        sys.exit(bool(streams or errors))


if __name__ == "__main__":
    main()
