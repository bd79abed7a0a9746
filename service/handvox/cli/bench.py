"""`handvox bench`."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from handvox.bundles.bundle import DEFAULT_MODEL, Bundle
from handvox.cli.console import tell
from handvox.cli.flags import BackendName, Reading, expanded
from handvox.errors import BadOptionError, UnavailableError
from handvox.frames.frame import Frame

_MOST_BYTES = 2**30  # of the frames that are held in memory


@expanded("reading")
def bench(
    reading: Reading,
    source: Annotated[
        Path | None, typer.Argument(help="Your own frames, a video or a recording. Default: eight rendered scenes.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="A shipped model, or a bundle's folder. Default: by the source.")
    ] = None,
    backend: BackendName = "auto",
    threads: Annotated[int | None, typer.Option(min=1, help="For each frame. Default: the cores, up to 4.")] = None,
    frames: Annotated[int, typer.Option(min=1, help="How many to time.")] = 300,
    server: Annotated[
        str | None, typer.Option(help="Load a server instead: HOST:PORT for gRPC, ws://HOST:PORT or http://HOST:PORT.")
    ] = None,
    streams: Annotated[
        int | None, typer.Option(min=1, max=256, help="For --server. Default: find the most that it holds.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="For --server: the length of each trial.")] = 5,
) -> None:
    """Time each stage, beside V2V-PoseNet in eager PyTorch; or load a server with 30 fps streams."""
    if server:
        _load(server, _frames(source, reading, Bundle.open(DEFAULT_MODEL), frames) if source else [], streams, seconds)
    else:
        _time_stages(source, reading, model, backend, threads, frames)


def _load(server: str, own: list[Frame], streams: int | None, seconds: float) -> None:
    from handvox.bench.load import Target, looped, offer, ramp, sender
    from handvox.bench.timing import moving_frames

    target, (frames, camera) = Target.of(server), looped(own) if own else moving_frames()
    height, width = frames[0].pixels.shape
    run = partial(offer, sender(target), [frame.pixels for frame in frames], camera, seconds=seconds)
    print("streams  served %  worst stream %  p50 ms  p90 ms  p99 ms  held")
    most = 0
    for count, got in [(streams, run(streams))] if streams else ramp(run):
        latencies = " ".join(f"{got.percentile_ms(percent):7.1f}" for percent in (50, 90, 99))
        shares = f"{got.served.mean() * 100:9.1f} {got.served.min() * 100:15.1f}"
        print(f"{count:7} {shares} {latencies}  {'yes' if got.held else 'no'}", flush=True)
        most = max(most, count * got.held)
    if not streams:
        print(f"It held {most} streams of {width}x{height} at 30 fps, with meshes, over {target.transport}.")


def _frames(source: Path | None, reading: Reading, bundle: Bundle, count: int) -> list[Frame]:
    from handvox.bench.timing import scene_frames

    if source is None:
        if bundle.modality != "depth":
            raise BadOptionError(f"the rendered scenes have no colour, which {bundle.name} reads; give your own frames")
        return scene_frames(count)
    from handvox.cli.reading import entries

    frames, held = [], 0
    for entry in islice(entries(source, reading, pictures=bundle.takes_pictures, color=bool(bundle.color)), count):
        frames.append(frame := entry.load())
        if (held := held + sum(each.nbytes for each in (frame.depth, frame.color) if each is not None)) > _MOST_BYTES:
            break
    return frames


def _time_stages(
    source: Path | None, reading: Reading, model: str | None, backend: str, threads: int | None, frames: int
) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from handvox import HandEstimator
    from handvox.bench.timing import time_batches, time_paths
    from handvox.system.plugins import load_torch_part

    if source and not model:
        from handvox.cli.reading import default_model

        model = default_model(source, reading)
    estimator, baseline = HandEstimator(model or DEFAULT_MODEL, backend, threads), None
    shown = _frames(source, reading, estimator.bundle, frames)
    try:
        baseline = load_torch_part("baseline")()
    except UnavailableError as error:
        tell(f"No baseline: {error}")
    paths, baseline_ms = time_paths(estimator, shown, frames, baseline)
    height, width = shown[0].pixels.shape[:2]
    title = f"{estimator.bundle.name} on {estimator.backend.name} ({estimator.backend.precision}), {width}x{height}"
    table = Table("median ms", *paths, title=Text(title))
    for stage in next(iter(paths.values())):
        table.add_row(stage, *(f"{times[stage]:.2f}" if times[stage] else "-" for times in paths.values()))
    table.add_section()
    batched = time_batches(estimator, shown, frames)
    for figure in next(iter(batched.values()), ()):
        table.add_row(figure, *(f"{figures[figure]:.2g}" for figures in batched.values()))
    if baseline_ms:
        table.add_section()
        table.add_row("times faster", *(f"{baseline_ms / times['total']:.1f}" for times in paths.values()))
        table.caption = f"V2V-PoseNet alone, in eager PyTorch with default settings: {baseline_ms:.1f} ms"
    Console(width=100).print(table)
