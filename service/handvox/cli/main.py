"""Gathers the commands, and turns refusals into messages and exit codes."""

import os
import sys
from collections.abc import Callable

import typer

from handvox.cli.console import complain
from handvox.errors import HandvoxError
from handvox.system.interrupts import interruptible


def main() -> None:
    # The matrices here are tiny, and OpenBLAS's idle threads would take cores from the networks.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from handvox.cli.bench import bench
    from handvox.cli.demo import demo
    from handvox.cli.estimate import estimate
    from handvox.cli.serve import serve
    from handvox.cli.stream import stream
    from handvox.cli.topology import topology
    from handvox.system import plugins

    app = typer.Typer(
        help="3D hand joints and meshes from depth frames.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    own: list[Callable[..., None]] = [demo, estimate, stream, serve, topology, bench]
    for command in own + plugins.commands():
        app.command()(interruptible()(command))
    try:
        app(prog_name="handvox")
    except HandvoxError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
