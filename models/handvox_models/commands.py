"""`handvox train` and `handvox evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from handvox.bundle import DEFAULT_MODEL
from handvox.cli.flags import BackendName, Model
from handvox.errors import needs_extra


def train(
    minutes: Annotated[float, typer.Option(min=0.001, help="The time budget, shared among the stages.")] = 180,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder; a run there is resumed. Default: runs/MODEL.")
    ] = None,
    model: Annotated[
        Literal["depth", "paper"], typer.Option(help="Which model to train. paper needs a GPU.")
    ] = "depth",
    recipe: Annotated[
        Literal["handvox", "paper"], typer.Option(help="paper: section 5's optimizers and losses.")
    ] = "handvox",
    start: Annotated[str | None, typer.Option("--from", help="Start from this shipped model or bundle.")] = None,
    stage: Annotated[list[str] | None, typer.Option(help="A stage of the model. Repeatable. Default: all.")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="auto takes a GPU if there is one.")] = "auto",
    workers: Annotated[
        int | None, typer.Option(min=0, help="Processes that render. Default: by device and cores.")
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="Torch's threads. Default: the other cores.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the first weights and of the scenes.")] = 0,
) -> None:
    """Train on freshly rendered scenes, for a time budget."""
    with needs_extra("train"):
        from handvox_models.training.run import Plan, choose_resources, train_run

    plan = Plan(model, minutes * 60, stage, start, recipe == "paper", seed)
    train_run(out or Path("runs") / model, plan, choose_resources(device, workers, threads))


def evaluate(
    model: Model = DEFAULT_MODEL,
    backend: BackendName = "auto",
    frames: Annotated[int, typer.Option(min=1, help="How many of each kind.")] = 1000,
) -> None:
    """Score each stage on synthetic frames that training never draws."""
    from rich.console import Console
    from rich.table import Table

    from handvox import HandEstimator

    with needs_extra("train"):
        from handvox_models.evaluation.synthetic import score

    estimator = HandEstimator(model, backend)
    columns = [score(estimator, frames, in_the_air=in_the_air) for in_the_air in (True, False)]
    table = Table("", "in the air", "all scenes")
    for name in columns[0] | columns[1]:
        table.add_row(name, *(f"{column[name]:g}" if name in column else "-" for column in columns))
    Console().print(table)
