"""`handvox serve`."""

import gc

from handvox.cli.flags import expanded
from handvox.server.settings import Settings


@expanded("settings", environment=True)
def serve(settings: Settings) -> None:
    """Serve REST, WebSocket, gRPC and the viewer."""
    gc.disable()  # collecting while modules load frees nothing, and takes a fifth of the time to be ready
    from handvox.server.processes import shared_metrics

    with shared_metrics(settings):
        from handvox.server import main

        gc.freeze()
        gc.enable()  # before any kernel is compiled, which leaves much garbage
        main.serve(settings)
