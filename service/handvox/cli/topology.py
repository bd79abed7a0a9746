"""`handvox topology`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from handvox.errors import BadOptionError
from handvox.options import Axes, Side


def topology(
    axes: Annotated[Axes, typer.Option(help="As in the results that it goes with.")] = "opencv",
    model: Annotated[str | None, typer.Option(help="A bundle that was trained on another mesh or skeleton.")] = None,
    glb: Annotated[Path | None, typer.Option(help="Write a rigged GLB here, in place of printing JSON.")] = None,
    side: Annotated[Side, typer.Option(help="For --glb.")] = "right",
) -> None:
    """Print the mesh's triangles, rest pose, UVs and skin weights."""
    import handvox
    from handvox.hand.rig import rigged_glb
    from handvox.wire.json import to_json

    if glb and model:
        raise BadOptionError("--glb writes handvox's own hand; leave out --model")
    if glb:
        glb.write_bytes(rigged_glb(side))
    else:
        sys.stdout.buffer.write(to_json(handvox.topology(axes, model)) + b"\n")
