"""Times each command as a user runs it: python benchmarks/commands.py [start] [files] [long] [models]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import OpenEXR
from samples import depth_frame, encoded, picture
from scipy.spatial.transform import Rotation
from streams import server

from handvox.frames.array_files import encode_npy


def timed(*arguments):
    """Seconds, and the most megabytes held. Linux only."""
    started, command = time.perf_counter(), [sys.executable, "-m", "handvox", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        status, peak_kb = Path(f"/proc/{process.pid}/status"), 0
        while process.poll() is None:
            peak_kb = next((int(row.split()[1]) for row in status.read_text().splitlines() if "VmHWM" in row), peak_kb)
            time.sleep(0.01)
    assert process.returncode == 0, arguments
    return time.perf_counter() - started, peak_kb / 1000


def report(name, *arguments):
    print("{}: {:.2f} s, {:.0f} MB".format(name, *timed(*arguments)), flush=True)


def folder_of(count, suffix, array, lens=None):
    folder = Path(tempfile.mkdtemp(dir="."))
    first = folder / f"0.{suffix}"
    if suffix == "exr":
        OpenEXR.File({}, {"Z": (array / 1000).astype("f4")}).write(str(first))
    elif suffix in ("raw", "npy"):
        first.write_bytes(array.tobytes() if suffix == "raw" else encode_npy(array))
    else:
        first.write_bytes(encoded(array, {"pgm": "PPM", "jpg": "JPEG"}.get(suffix, suffix.upper())))
    for index in range(1, count):
        (folder / f"{index}.{suffix}").hardlink_to(first)
    if lens:
        (folder / "camera.json").write_text(json.dumps(lens | {"width": array.shape[1], "height": array.shape[0]}))
    return folder


def start():
    frame = folder_of(1, "png", *depth_frame(640, 480))
    for arguments in ["--help"], ["topology"], ["demo"]:
        report(arguments[0], *arguments)
    report("estimate, one frame", "estimate", frame, "--mesh")
    report("estimate, one picture", "estimate", folder_of(1, "jpg", picture(640, 480)), "--model", "color")
    for models in ["depth"], ["depth", "color"]:
        with server(*(f"--model={name}" for name in models)) as (_, addresses, seconds):
            print(f"serve, {' and '.join(models)}: ready in {seconds:.2f} s")
            report("stream --server, one frame", "stream", frame, "--server", addresses["grpc"])


def files():
    """Milliseconds for each frame after the first."""

    def each_ms(name, suffix, frames, *flags, count=120):
        row = []
        for frame in frames:
            one, many = (timed("estimate", folder_of(n, suffix, *frame), *flags)[0] for n in (1, count + 1))
            row.append(f"{frame[0].shape[1]}x{frame[0].shape[0]} {(many - one) / count * 1000:.1f}")
        print(f"{name}:", ", ".join(row), flush=True)

    depths = [depth_frame(640, 480), depth_frame(1920, 1080)]
    for suffix in "png", "tiff", "pgm", "npy", "raw", "exr":
        each_ms(suffix, suffix, depths, "--mesh")
    each_ms("--track", "png", depths, "--mesh", "--track")
    each_ms("--overlay", "png", depths, "--overlay", "out", count=40)
    each_ms("--save-cloud", "png", depths[:1], "--save-cloud", "out")
    for kind in "ply", "obj", "glb":
        each_ms(f"--save-mesh {kind}", "png", depths[:1], "--save-mesh", "out", "--mesh-format", kind)
    pictures = [(picture(*size),) for size in ((640, 480), (1920, 1080), (4032, 3024))]
    each_ms("colour jpg", "jpg", pictures, "--model", "color", count=40)
    each_ms("colour png", "png", pictures[:2], "--model", "color", count=40)
    each_ms("colour --overlay", "jpg", pictures[:2], "--model", "color", "--cloud", "--overlay", "out", count=40)


def long():
    for count in 100, 10_000:
        frames = folder_of(count, "png", *depth_frame(256, 192))
        report(f"estimate, {count} frames", "estimate", frames, "--mesh")
        report(f"estimate --track, {count} frames", "estimate", frames, "--mesh", "--track")
        with server() as (_, addresses, _):
            report(f"stream --server, {count} frames", "stream", frames, "--mesh", "--server", addresses["grpc"])


def models():
    for model in "depth", "color":
        report(f"train {model} for 6 s", "train", "--from", model, "--minutes", 0.1, "--out", f"runs/{model}")
        report(f"export {model}", "export", model, "--out", f"bundles/{model}", "--frames", 0)
        report(f"evaluate {model}, 100 frames a split", "evaluate", "--model", model, "--frames", 100)
    for index, degrees in enumerate((-30, -10, 10, 30)):
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
        pose[:3, 3] = (0, 0, 0.55) - pose[:3, 2] * 0.55
        (folder := Path(f"views/camera_{index}")).mkdir(parents=True)
        depth, lens = depth_frame(640, 480, camera_to_world=pose)
        (folder / "camera.json").write_text(json.dumps(lens | {"camera_to_world": pose.tolist()}))
        for instant in range(20):
            (folder / f"depth_{instant}.png").write_bytes(encoded(depth, "PNG"))
    report("fuse, 20 instants of 4 views", "fuse", "views", "--out", "fused")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, files, long, models)}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or parts:
            parts[name]()
