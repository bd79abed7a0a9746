"""`handvox demo`."""

import shlex
import shutil
import sys
from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

from handvox.cli.console import progress


def demo(out: Annotated[Path, typer.Option(help="The picture to write.")] = Path("handvox-demo.png")) -> None:
    """Find the hand in a synthetic frame, and draw it."""
    from handvox import HandEstimator, read_frames
    from handvox.demo import FRAME
    from handvox.drawing.overlays import overlay
    from handvox.pipeline.fit import solver_compiled_aside

    with progress("Loading"), solver_compiled_aside():
        (frame,), estimator = read_frames(FRAME), HandEstimator()
        estimator.verify()
    started = perf_counter()
    result = estimator.estimate(frame, mesh=True)
    milliseconds = (perf_counter() - started) * 1000
    overlay(frame, None, result.hands).save(out, "PNG")
    command = "handvox" if shutil.which("handvox") or not sys.argv[0].endswith("handvox") else shlex.quote(sys.argv[0])
    print("This frame is synthetic: handvox's own generator rendered it.")
    for hand in result.hands:
        assert hand.vertices is not None
        x, y, z = hand.joints[0]
        print(f"Found a {hand.side} hand, wrist at ({x:.3f}, {y:.3f}, {z:.3f}) m,", end=" ")
        print(f"{len(hand.joints)} joints and {len(hand.vertices)} vertices, in {milliseconds:.1f} ms.")
    print(f"Wrote {out}\n\nTry your own 16-bit depth frame, with its camera's intrinsics:")
    print("""  echo '{"fx": 476, "fy": 476, "cx": 320, "cy": 240, "depth_unit": 0.001}' > camera.json""")
    print(f"  {command} estimate frame.png --camera camera.json --mesh --overlay overlays")
