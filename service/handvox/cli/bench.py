"""`handvox bench`."""

from typing import Annotated

import typer

from handvox.bundle import DEFAULT_MODEL
from handvox.cli.flags import BackendName, Model


def bench(
    model: Model = DEFAULT_MODEL,
    backend: BackendName = "auto",
    threads: Annotated[int | None, typer.Option(min=1, help="For each frame. Default: the cores, up to 4.")] = None,
    frames: Annotated[int, typer.Option(min=1, help="How many to time.")] = 300,
) -> None:
    """Time each stage on a 640x480 frame, beside V2V-PoseNet in eager PyTorch."""
    from rich.console import Console
    from rich.table import Table

    from handvox import HandEstimator
    from handvox.errors import UnavailableError
    from handvox.plugins import load_torch_part
    from handvox.timing import time_paths

    estimator = HandEstimator(model, backend, threads)
    paths = time_paths(estimator, frames)
    table = Table("median ms", *paths, title=f"{estimator.bundle.name} on {estimator.backend.name}, 640x480, one hand")
    for stage in next(iter(paths.values())):
        table.add_row(stage, *(f"{times[stage]:.2f}" if times.get(stage) else "-" for times in paths.values()))
    console = Console(highlight=False, markup=False)
    try:
        baseline_ms = load_torch_part("baseline")()
    except UnavailableError as error:
        console.print(table, f"No baseline: {error}")
        return
    table.add_section()
    table.add_row("times faster", *(f"{baseline_ms / times['total']:.1f}" for times in paths.values()))
    console.print(table, f"V2V-PoseNet alone, eager PyTorch, default settings: {baseline_ms:.1f} ms")
