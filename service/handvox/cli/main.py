"""Gathers the commands, and turns refusals into messages and exit codes."""

import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from handvox.cli.console import compiling_explained, complain
from handvox.errors import HandvoxError
from handvox.system.interrupts import interruptible


def _with_bare_switches(kind: Any) -> Any:
    """A command whose help shows a switch alone. Typer would add `<bool>`, as if it took a value."""

    def get_params(self: Any, context: Any) -> Any:
        parameters = kind.get_params(self, context)
        for parameter in parameters:
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.metavar = ""
        return parameters

    return type(kind.__name__, (kind,), {"get_params": get_params})


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"handvox {version('handvox')}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """3D hand joints and meshes from depth frames and colour pictures."""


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
        cls=_with_bare_switches(TyperGroup),
        callback=_top,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    own: list[Callable[..., None]] = [demo, estimate, stream, serve, topology, bench]
    for command in own + plugins.commands():
        explained = command if command is serve else compiling_explained()(command)  # a server's log is all JSON
        app.command(cls=_with_bare_switches(TyperCommand))(interruptible()(explained))
    try:
        app(prog_name="handvox")
    except HandvoxError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
