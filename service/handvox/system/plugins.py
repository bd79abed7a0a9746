"""What the packages above this one provide, through entry points, so that this one never imports them."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any

from handvox.errors import needs_extra


def commands() -> list[Callable[..., None]]:
    """Their modules are thin, and import torch only when a command runs."""
    return [entry.load() for entry in entry_points(group="handvox.commands")]


def load_torch_part(name: str) -> Any:
    with needs_extra("train"):
        return entry_points(group="handvox.torch")[name].load()
