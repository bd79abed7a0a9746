"""`handvox train`, `handvox evaluate` and `handvox fuse`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from handvox.bundles.bundle import DEFAULT_MODEL
from handvox.cli.console import tell
from handvox.cli.flags import BackendName, Model, Overwrite
from handvox.errors import BadOptionError, needs_extra
from handvox.options import Registration

_Data = Annotated[Path | None, typer.Option(help="A data set's top folder. Default: synthetic frames.")]
_Mano = Annotated[Path | None, typer.Option(help="Your MANO_RIGHT.pkl, for HANDS19, HO-3D and YouTube3D.")]
_SYNTHETIC_FRAMES = 1000


def train(
    minutes: Annotated[float, typer.Option(min=0.001, help="The time budget, shared among the stages.")] = 180,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder; a run there is resumed. Default: runs/MODEL.")
    ] = None,
    model: Annotated[
        Literal["depth", "paper", "color"] | None,
        typer.Option(help="Default: that of --from, or depth."),
    ] = None,
    recipe: Annotated[
        Literal["handvox", "paper"], typer.Option(help="paper: the optimizers, losses and augmentation as published.")
    ] = "handvox",
    start: Annotated[str | None, typer.Option("--from", help="Start from this shipped model or bundle.")] = None,
    stage: Annotated[list[str] | None, typer.Option(help="A stage of the model. Repeatable. Default: all.")] = None,
    data: _Data = None,
    split: Annotated[str, typer.Option(help="Of --data.")] = "train",
    data_share: Annotated[float, typer.Option(min=0.01, max=1, help="Of the samples; the others are rendered.")] = 0.75,
    model_labelled: Annotated[
        bool, typer.Option("--model-labelled", help="A model labelled the pictures of --data, so its depth is a guess.")
    ] = False,
    mano: _Mano = None,
    backdrops: Annotated[
        Path | None, typer.Option(help="Folders of real depth frames with no hand, to stand behind rendered scenes.")
    ] = None,
    crop: Annotated[
        int | None, typer.Option(min=64, max=320, help="The color model's crop: a multiple of 32 pixels.")
    ] = None,
    voxels: Annotated[
        Literal["tsdf", "occupancy", "accurate", "directional"] | None,
        typer.Option(help="The paper model's input. Default: tsdf, the projective one."),
    ] = None,
    width: Annotated[
        int | None, typer.Option(min=8, max=32, help="The paper model's width. Default: that of --from, or 32.")
    ] = None,
    grid: Annotated[
        int | None,
        typer.Option(min=32, max=88, help="The side of V2V-PoseNet's input. Default: that of --from, or 88."),
    ] = None,
    shape_inputs: Annotated[
        Literal["both", "heatmaps", "voxels"] | None, typer.Option(help="What the shape networks see. Default: both.")
    ] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="auto takes a GPU if there is one.")] = "auto",
    workers: Annotated[
        int | None, typer.Option(min=0, help="Processes that render. Default: by device and cores.")
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="Torch's threads. Default: the other cores.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the first weights and of the scenes.")] = 0,
) -> None:
    """Train on freshly rendered scenes or on your own data, for a time budget."""
    with needs_extra("train"):
        from handvox_models.datasets.readers import open_dataset
        from handvox_models.synthesis.backdrops import Backdrops
        from handvox_models.training.plan import Plan
        from handvox_models.training.run import choose_resources, train_run

    if data is None and (mano or split != "train"):
        raise BadOptionError("--mano and --split go with --data")
    dataset = open_dataset(data, split, mano) if data else None
    plan = Plan(
        model,
        minutes * 60,
        stage,
        start,
        recipe == "paper",
        seed,
        dataset,
        voxels,
        shape_inputs,
        data_share,
        crop,
        Backdrops(backdrops) if backdrops else None,
        model_labelled,
        width,
        grid,
    )
    train_run(
        out or Path("runs") / (model or (start if start in ("color", "paper") else "depth")),
        plan,
        choose_resources(device, workers, threads),
    )


def evaluate(
    model: Model = DEFAULT_MODEL,
    backend: BackendName = "auto",
    data: _Data = None,
    split: Annotated[
        str | None, typer.Option(help="Default: test; of synthetic frames, air and scenes, not work or empty.")
    ] = None,
    mano: _Mano = None,
    centre: Annotated[
        Literal["detector", "box", "truth"],
        typer.Option(help="How the hand is found. box and truth also give its side."),
    ] = "detector",
    registration: Annotated[Registration, typer.Option(help="How the surface is fitted to the occupancy.")] = "gcn",
    frames: Annotated[
        int | None, typer.Option(min=1, help="Score this many of each split. Default: all, or 1000 synthetic ones.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the scores, a plot and the worst frames into this folder.")
    ] = None,
    submission: Annotated[
        bool, typer.Option("--submission", help="Also write the challenge's file into --out.")
    ] = False,
    tables: Annotated[
        int | None,
        typer.Option(
            min=16, metavar="SAMPLES", help="Rerun the model's paper's tables, training each variant on this many."
        ),
    ] = None,
) -> None:
    """Score a model on frames that it was not trained on."""
    from rich.console import Console
    from rich.progress import track

    from handvox import HandEstimator

    with needs_extra("train"):
        from handvox_models.datasets.base import Dataset
        from handvox_models.datasets.readers import open_dataset
        from handvox_models.evaluation import report, scores
        from handvox_models.evaluation.color_tables import color_tables
        from handvox_models.evaluation.synthetic import SPLITS, held_out, held_out_photos
        from handvox_models.evaluation.tables import paper_tables

    if submission and (out is None or frames):
        raise BadOptionError("--submission needs --out, and every frame: leave out --frames")
    if data is None and (mano or split not in (None, *SPLITS)):
        raise BadOptionError(f"--mano goes with --data, and synthetic frames have the splits {', '.join(SPLITS)}")
    estimator, count = HandEstimator(model, backend), frames or _SYNTHETIC_FRAMES
    if tables:
        if data or submission:
            raise BadOptionError("--tables uses synthetic frames; on your data, train and evaluate each variant")
        out = out or Path("runs/tables")
        text = (
            color_tables(tables, count, out)
            if estimator.bundle.takes_pictures
            else paper_tables(estimator, tables, count, out)
        )
        (out / "tables.md").write_text(text)
        print(text)
        return
    names = [split] if split else ["air", "scenes"]
    sets: list[Dataset[Any]] = [held_out(count, name, with_color=bool(estimator.bundle.color)) for name in names]
    sets = (
        [open_dataset(data, split or "test", mano)]
        if data
        else [held_out_photos(count)]
        if estimator.bundle.takes_pictures
        else sets
    )
    if submission:
        report.check_submittable(estimator, sets[0])
    watch = partial(track, description="Scoring", console=Console(stderr=True), transient=True)
    columns = [scores.evaluate(estimator, each, centre, registration, frames, watch, submission) for each in sets]
    Console().print(*report.tables(columns))
    if out:
        report.save_report(estimator, columns, out)
        if submission and sets[0].submit:
            tell(f"Wrote {sets[0].submit([outcome.answer for outcome in columns[0].outcomes.values()], out)}")
        tell(f"The report is in {out}")


def fuse(
    folder: Annotated[
        Path, typer.Argument(help="A subfolder for each camera: camera.json, depth_NAME.png, color_NAME.jpg.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the clouds and their labels.")],
    overwrite: Overwrite = False,
    points: Annotated[int, typer.Option(min=32, max=16384, help="In each cloud, at most.")] = 2048,
    model: Model = DEFAULT_MODEL,
    backend: BackendName = "auto",
) -> None:
    """Merge calibrated RGB-D views into clean, labelled hand clouds that the color model can train on."""
    from handvox import HandEstimator

    with needs_extra("train"):
        from handvox_models.fusion.recording import fuse_folder

    fuse_folder(HandEstimator(model, backend), folder, out, points, overwrite)
