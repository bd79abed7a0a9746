"""`handvox export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from handvox.cli.console import progress, tell
from handvox.cli.flags import Overwrite
from handvox.errors import BadOptionError, needs_extra


def export(
    source: Annotated[str, typer.Argument(help="A run's folder, or a bundle to export again.")],
    out: Annotated[
        Path | None, typer.Option(help="The bundle's folder, or the engines'. A bundle that is there is replaced.")
    ] = None,
    kind: Annotated[
        Literal["onnx", "tensorrt"], typer.Option("--format", help="tensorrt builds a bundle's engines.")
    ] = "onnx",
    frames: Annotated[int, typer.Option(min=0, help="Synthetic frames to score it on, for its manifest.")] = 200,
    overwrite: Overwrite = False,
) -> None:
    """Turn a training run into a bundle that `--model` takes, or a bundle into TensorRT engines for this GPU."""
    if kind == "tensorrt":
        from handvox_export.tensorrt import build_engines

        with progress("Building engines"):
            folder = build_engines(source, out)
        tell(f"The engines in {folder} reproduce the bundle's reference output.")
        return
    if out is None:
        raise BadOptionError("give the bundle's folder with --out")
    with needs_extra("train"):
        from handvox_export.bundles import read_source, write_bundle

    with progress(f"Exporting, then scoring on {frames} frames" if frames else "Exporting"):
        bundle = write_bundle(read_source(source), out, frames, overwrite)
    tell(f"Wrote {out}: " + ", ".join(f"{name} {value:g}" for name, value in bundle.manifest["scores"].items()))
