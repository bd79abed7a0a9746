"""`handvox export`."""

from pathlib import Path
from typing import Annotated

import typer

from handvox.cli.console import tell
from handvox.errors import needs_extra


def export(
    source: Annotated[str, typer.Argument(help="A run's folder, or a bundle to export again.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder. A bundle that is there is replaced.")],
    frames: Annotated[int, typer.Option(min=0, help="Synthetic frames to score it on, for its manifest.")] = 200,
) -> None:
    """Turn a training run into a bundle that `--model` takes."""
    with needs_extra("train"):
        from handvox_export.bundles import read_source, write_bundle

    bundle = write_bundle(read_source(source), out, frames)
    tell(f"Wrote {out}: " + ", ".join(f"{name} {value:g}" for name, value in bundle.manifest["scores"].items()))
