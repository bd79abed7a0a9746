"""`handvox stream`."""

from pathlib import Path
from typing import Annotated

import typer

from handvox.cli.flags import BackendName, Overwrite, Reading, expanded
from handvox.options import Options


@expanded("options")
@expanded("reading")
def stream(
    source: Annotated[
        Path, typer.Argument(help="webcam, webcam:1 or realsense; demo; or a folder, a video or a recording.")
    ],
    reading: Reading,
    options: Options,
    server: Annotated[
        str | None, typer.Option(help="HOST:PORT of a server's gRPC. Default: track in this process.")
    ] = None,
    tls: Annotated[bool, typer.Option("--tls", help="Reach the server over TLS. Its key is HANDVOX_API_KEY.")] = False,
    tls_ca: Annotated[Path | None, typer.Option(help="Reach the server over TLS, trusting this PEM file.")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Play a recording as a camera: paced, smoothed, skipping.")
    ] = False,
    view: Annotated[bool, typer.Option("--view", help="Show the stream in a browser on this machine.")] = False,
    view_port: Annotated[int, typer.Option(min=0, max=65535, help="For --view. 0 picks a free port.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="A .jsonl, .csv, .npz or .glb file. Default: standard output, unless --view.")
    ] = None,
    overwrite: Overwrite = False,
    backend: BackendName = "auto",
) -> None:
    """Track hands through a live camera, a video or a recording."""
    from handvox.cli.streaming import Destination, play

    destination = Destination(server, tls_ca or tls, backend)
    raise typer.Exit(play(source, reading, options, destination, live, view_port if view else None, out, overwrite))
