"""3D hand joints and meshes from depth frames and colour pictures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handvox.client.asynchronous import AsyncClient
    from handvox.client.blocking import Client
    from handvox.errors import HandvoxError
    from handvox.estimator import HandEstimator
    from handvox.frames.camera import Camera, ColorCamera
    from handvox.frames.frame import Frame, Picture
    from handvox.frames.sources import read_frames
    from handvox.hand.topology import topology
    from handvox.result import Hand, Result
    from handvox.tracker import HandTracker

__all__ = [
    "AsyncClient",
    "Camera",
    "Client",
    "ColorCamera",
    "Frame",
    "Hand",
    "HandEstimator",
    "HandTracker",
    "HandvoxError",
    "Picture",
    "Result",
    "read_frames",
    "topology",
]

# Names load on first use, so a client never imports Numba and a trainer never imports gRPC.
_HOMES = {
    "AsyncClient": "client.asynchronous",
    "Camera": "frames.camera",
    "Client": "client.blocking",
    "ColorCamera": "frames.camera",
    "Frame": "frames.frame",
    "Hand": "result",
    "HandEstimator": "estimator",
    "HandTracker": "tracker",
    "HandvoxError": "errors",
    "Picture": "frames.frame",
    "Result": "result",
    "read_frames": "frames.sources",
    "topology": "hand.topology",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'handvox' has no attribute {name!r}")
    return getattr(import_module(f"handvox.{_HOMES[name]}"), name)
