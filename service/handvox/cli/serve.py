"""`handvox serve`."""

import gc
import os
from dataclasses import replace

from handvox.cli.flags import expanded
from handvox.server.settings import Settings


@expanded("settings", environment=True)
def serve(settings: Settings) -> None:
    """Serve REST, WebSocket, gRPC and the viewer."""
    keys = os.environ.get("HANDVOX_API_KEY", "")
    if keys and (settings.api_key or []) == keys.split():  # Typer split the variable at spaces, which a key may hold
        settings = replace(settings, api_key=keys.splitlines())
    gc.disable()  # collecting while modules load frees nothing, and takes a fifth of the time to be ready
    from handvox.server.processes import shared_metrics

    with shared_metrics(settings):
        from handvox.server import main

        gc.freeze()
        gc.enable()  # before any kernel is compiled, which leaves much garbage
        main.serve(settings)
