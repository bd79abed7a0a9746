"""The backends of a depth model and a colour model, as one."""

from collections.abc import Sequence

from handvox.backends.base import Backend, Buffers

COLOR_PREFIX = "color."


class PairedBackend:
    """Graphs whose names start with `COLOR_PREFIX` are the colour model's."""

    def __init__(self, depth: Backend, color: Backend) -> None:
        self.name, self.device, self.precision = depth.name, depth.device, depth.precision
        self.batch_size, self.voxelize, self.parts = depth.batch_size, depth.voxelize, (depth, color)

    def run(self, graphs: Sequence[str], samples: Sequence[Buffers], fetch: Sequence[str] = ()) -> list[Buffers]:
        backend = self.parts[graphs[0].startswith(COLOR_PREFIX)]
        return backend.run([name.removeprefix(COLOR_PREFIX) for name in graphs], samples, fetch)
