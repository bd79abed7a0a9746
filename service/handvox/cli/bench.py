"""`handvox bench`."""

from typing import Annotated

import typer

from handvox.bundle import DEFAULT_MODEL
from handvox.cli.console import tell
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
    from rich.text import Text

    from handvox import HandEstimator
    from handvox.errors import UnavailableError
    from handvox.plugins import load_torch_part
    from handvox.timing import time_paths

    estimator, baseline = HandEstimator(model, backend, threads), None
    try:
        baseline = load_torch_part("baseline")()
    except UnavailableError as error:
        tell(f"No baseline: {error}")
    paths, baseline_ms = time_paths(estimator, frames, baseline)
    title = f"{estimator.bundle.name} on {estimator.backend.name} ({estimator.backend.precision}), 640x480, one hand"
    table = Table("median ms", *paths, title=Text(title))
    for stage in next(iter(paths.values())):
        table.add_row(stage, *(f"{times[stage]:.2f}" if times[stage] else "-" for times in paths.values()))
    if baseline_ms:
        table.add_section()
        table.add_row("times faster", *(f"{baseline_ms / times['total']:.1f}" for times in paths.values()))
        table.caption = f"V2V-PoseNet alone, in eager PyTorch with default settings: {baseline_ms:.1f} ms"
    Console(width=100).print(table)
