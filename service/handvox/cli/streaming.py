"""The work of `handvox stream`."""

import sys
import time
import webbrowser
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from handvox.bundles.bundle import DEFAULT_MODEL, PAIRED, Bundle
from handvox.cli.console import complain, tell
from handvox.cli.flags import Reading
from handvox.cli.reading import default_model, entries
from handvox.cli.saving import options_for, results_to
from handvox.demo import CLIP
from handvox.errors import BadOptionError, HandvoxError, UnavailableError
from handvox.frames.frame import NOMINAL_INTERVAL_S, Frame
from handvox.frames.newest import Newest
from handvox.frames.sources import is_live
from handvox.frames.sources.entry import Entry
from handvox.hand.topology import topology
from handvox.options import Options
from handvox.result import Result

if TYPE_CHECKING:
    from handvox import Client

_FRAMES_KEPT = 32  # to show beside their results
_PATIENCE_S = 10


@dataclass(frozen=True)
class Destination:
    server: str | None
    tls: bool | Path
    backend: str


class _Player:
    """A source's good frames, on time if `paced`. It remembers the latest, by their place among the good ones."""

    def __init__(self, opened: Callable[[], Iterator[Entry]], paced: bool, looped: bool, shown: bool) -> None:
        self._open, self._paced, self._looped, self._shown = opened, paced, looped, shown
        self._entries = self._open()
        self.recent: deque[tuple[int, int, Frame | None, float]] = deque(maxlen=_FRAMES_KEPT)
        self.refused = 0

    def __iter__(self) -> Iterator[Frame]:
        sent = number = 0
        while True:
            start = None
            for index, entry in enumerate(self._entries):
                number += 1
                try:
                    frame = entry.load()
                except HandvoxError as error:
                    self.refused += 1
                    complain(f"{entry.name}: {error}")
                    continue
                if self._paced:
                    due = index * NOMINAL_INTERVAL_S if frame.timestamp is None else frame.timestamp
                    start = time.monotonic() - due if start is None else start
                    time.sleep(max(start + due - time.monotonic(), 0))
                    frame = replace(frame, timestamp=due)
                self.recent.append((sent, number - 1, frame if self._shown else None, time.monotonic()))
                sent += 1
                yield frame
            if not self._looped or start is None:
                return
            time.sleep(NOMINAL_INTERVAL_S)
            self._entries = self._open()


def _track_here(player: _Player, options: Options, backend: str, live: bool) -> Iterator[Result]:
    from handvox import HandEstimator, HandTracker
    from handvox.pipeline.fit import solver_compiled_aside

    estimator, frames = HandEstimator(options.model or DEFAULT_MODEL, backend), Newest[tuple[int, Frame]]()
    with solver_compiled_aside():
        estimator.verify()
    tracker, options = HandTracker(estimator, smooth=live), replace(options, model=None)
    frames.fill_from(enumerate(player), live=live)
    for (number, frame), skipped in frames:
        (result,) = estimator.answer_all([tracker.request(frame, None, options, number)])
        if isinstance(result, HandvoxError):
            result = Result.refused(result, estimator.bundle.name, source=frame.source, frame=number)
        yield replace(result, skipped=skipped)


def _takes_pictures(client: "Client", model: str | None) -> bool:
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:  # as a stream does, for a server that is still starting
        with suppress(UnavailableError):
            return client.takes_pictures(model)
        time.sleep(0.1)
    return client.takes_pictures(model)


def _served_model(client: "Client", wanted: str) -> str | None:
    """The server's model for a source that wants this one, or None for its first, which may be its owner's own."""
    first_takes_pictures = _takes_pictures(client, None)
    if wanted == "color":
        return None if first_takes_pictures else wanted
    names = [PAIRED] if wanted == PAIRED else []
    if first_takes_pictures:
        names += [DEFAULT_MODEL, PAIRED]
    for name in names:
        with suppress(BadOptionError):  # it has no such model
            client.takes_pictures(name)
            return name
    return None


def _choose_model(source: Path, reading: Reading, asked: str | None, client: "Client | None") -> tuple[str | None, str]:
    """The model, and its modality."""
    if client is None:
        model = asked or default_model(source, reading)
        return model, Bundle.open(model).modality
    served = asked or _served_model(client, default_model(source, reading))
    if _takes_pictures(client, served):
        return served, "color"
    return served, PAIRED if served == PAIRED else "depth"


def play(
    source: Path,
    reading: Reading,
    options: Options,
    to: Destination,
    live: bool,
    view_port: int | None,
    out: Path | None,
    overwrite: bool,
) -> int:
    """Returns the exit code. A viewed recording plays as a camera and loops, unless its lines are being kept."""
    source = CLIP if str(source) == "demo" and not source.exists() else source
    sensor, viewing = is_live(source), view_port is not None
    if to.tls and not to.server:
        raise BadOptionError("--tls and --tls-ca go with --server")
    watching = viewing and out is None
    live = live or sensor or watching
    options = options_for(out, options)
    with ExitStack() as stack:
        view = client = write = None
        if to.server:
            from handvox import Client

            client = stack.enter_context(Client(to.server, tls=to.tls))
        model, modality = _choose_model(source, reading, options.model, client)
        pictures, color = modality == "color", modality == PAIRED
        opened = partial(entries, source, reading, pictures=pictures, color=color, color_optional=options.model is None)
        options, topology_of = replace(options, model=model), client.topology if client else topology
        player = _Player(opened, paced=not sensor and (live or viewing), looped=watching and not sensor, shown=viewing)
        if not watching:
            layout = topology_of(options.axes, model)
            write = stack.enter_context(results_to(out, overwrite, options, layout, endless=True))
        if view_port is not None:
            from handvox.server.view import View

            shown = topology_of(model=model)
            options = replace(options, mesh=options.mesh or bool(len(shown.faces)))
            view = stack.enter_context(closing(View(view_port, shown)))
            tell(f"Viewer at {view.url} (Ctrl-C stops)")
            if sys.stderr.isatty():
                webbrowser.open(view.url)
        if client:
            results: Iterator[Result] = client.track(player, live=live, **vars(options))
        else:
            results = _track_here(player, options, to.backend, live)
        for result in results:
            if result.error:
                player.refused += 1
                complain(f"{result.source}: {result.error.message}")
            for sent, number, frame, read_at in list(player.recent):
                if sent == result.frame:
                    result = replace(result, frame=number)
                    if view and frame:
                        view.show(frame, result, options.axes, time.monotonic() - read_at)
                    break
            if write:
                write(result)
    return int(player.refused > 0)
