"""`handvox estimate`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from handvox.cli.flags import BackendName, MeshFormat, Overwrite, Reading, expanded
from handvox.options import Options


@expanded("options")
@expanded("reading")
def estimate(
    paths: Annotated[list[Path], typer.Argument(help="Depth frames, pictures, folders, videos or recordings.")],
    reading: Reading,
    options: Options,
    track: Annotated[bool, typer.Option("--track", help="Follow hands from frame to frame, within each path.")] = False,
    smooth: Annotated[bool, typer.Option("--smooth", help="Track, and smooth as for a live source.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="Write to a .jsonl, .csv, .npz or animated .glb, or JSON to -.")
    ] = None,
    overwrite: Overwrite = False,
    overlay: Annotated[
        Path | None, typer.Option(help="Draw skeleton and mesh on each frame, into this folder or .mp4.")
    ] = None,
    save_mesh: Annotated[Path | None, typer.Option(help="Write each hand's mesh into this folder.")] = None,
    mesh_format: Annotated[MeshFormat, typer.Option(help="For --save-mesh.")] = "ply",
    save_cloud: Annotated[Path | None, typer.Option(help="Write each hand's cloud into this folder, as PLY.")] = None,
    backend: BackendName = "auto",
) -> None:
    """Find the hands in each frame. Prints a summary on a terminal, and a line of JSON for each frame when piped."""
    gc.disable()  # as in `serve`
    from handvox.cli.batch import Batch, model_for
    from handvox.cli.saving import options_for
    from handvox.pipeline.fit import solver_compiled_aside

    options = options_for(out, options)
    model = model_for(paths, reading, options.model)
    with solver_compiled_aside():
        batch = Batch(model, options, backend, track or smooth, smooth, overlay, save_mesh, mesh_format, save_cloud)
        gc.freeze()
        gc.enable()
        raise typer.Exit(batch.run(paths, reading, out, overwrite))
