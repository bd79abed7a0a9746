"""`handvox serve`."""

from handvox.cli.flags import expanded
from handvox.server.settings import Settings


@expanded("settings", environment=True)
def serve(settings: Settings) -> None:
    """Serve REST, WebSocket, gRPC and the viewer."""
    from handvox.server import main

    main.serve(settings)
