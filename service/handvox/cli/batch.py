"""The work of `handvox estimate`: frames are decoded, estimated and drawn on all cores, and written in order."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from PIL import Image

from handvox.bundles.bundle import PAIRED
from handvox.cli.console import complain, progress, tell
from handvox.cli.flags import MeshFormat, Reading
from handvox.cli.overlaying import is_video, video_to
from handvox.cli.reading import default_model, entries
from handvox.cli.saving import Stems, results_to, save_clouds, save_meshes, save_overlay
from handvox.drawing.overlays import overlay, shows_color
from handvox.errors import BadOptionError, HandvoxError, error_for
from handvox.estimator import HandEstimator, Request
from handvox.frames.frame import Frame
from handvox.frames.sources import is_live
from handvox.frames.sources.entry import Entry
from handvox.frames.sources.folders import recordings_in
from handvox.hand.topology import topology_of
from handvox.options import Options
from handvox.result import Result
from handvox.system.cores import default_workers
from handvox.tracker import HandTracker


def _mapped[In, Out](pool: Executor, function: Callable[[In], Out], items: Iterable[In]) -> Iterator[Out]:
    """Like `pool.map`, but it reads only a little ahead, so memory does not grow with a recording's length."""
    pending: deque[Future[Out]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > default_workers():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _until_broken(source: Iterator[Entry], path: Path) -> Iterator[Entry]:
    """A recording that breaks off ends in one refused frame."""
    try:
        yield from source
    except HandvoxError as error:
        broken = error

        def load() -> Frame:
            raise broken

        yield Entry(path.name, load)


def model_for(paths: list[Path], reading: Reading, asked: str | None) -> str:
    """The one that was asked for, or the one that reads most of what the paths hold."""
    if live := next(filter(is_live, paths), None):
        raise BadOptionError(f"a live camera has no end; use `handvox stream {live}`")
    if asked:
        return asked
    models = set()
    for path in paths:
        models.add(default_model(path, reading))
        if PAIRED in models:
            return PAIRED
    return "depth" if "depth" in models else "color"


def _has_room(out: Path | None) -> bool:
    """Whether there is a terminal for a progress bar, with no JSON and no pipe's last program writing over it."""
    return sys.stderr.isatty() and (str(out) != "-" if out else sys.stdout.isatty() or sys.stdout.seekable())


@dataclass
class Item:
    entry: Entry
    stem: str
    frame: Frame | None = None
    result: Result | None = None
    number: int | None = None
    picture: Image.Image | None = None  # its overlay, on the way to a video


class Batch:
    def __init__(
        self,
        model: str,
        options: Options,
        backend: str,
        track: bool,
        smooth: bool,
        overlays: Path | None,
        meshes: Path | None,
        mesh_format: MeshFormat,
        clouds: Path | None,
    ) -> None:
        self._estimator = HandEstimator(model, backend, threads=1)
        mesh = options.mesh or bool(meshes or (overlays and self._estimator.has_mesh))
        self._options = replace(options, model=None, mesh=mesh, cloud=options.cloud or bool(clouds))
        self._estimator.check(self._options)
        self._asked, self._track, self._smooth, self._clouds = options, track, smooth, clouds
        self._video = overlays if overlays and is_video(overlays) else None
        self._overlays = None if self._video else overlays
        self._meshes, self._mesh_format = meshes, mesh_format

    def run(self, paths: list[Path], reading: Reading, out: Path | None, overwrite: bool) -> int:
        """Returns the exit code."""
        sources, count = self._sources(paths, reading)
        topology = topology_of(self._estimator.config.layout, self._asked.axes)
        frames, with_hands, refusals = 0, 0, []
        with ExitStack() as stack:
            write = stack.enter_context(results_to(out, overwrite, self._asked, topology))
            film = stack.enter_context(video_to(self._video, overwrite)) if self._video else None
            for folder in filter(None, (self._overlays, self._meshes, self._clouds)):
                folder.mkdir(parents=True, exist_ok=True)
            advance = stack.enter_context(progress("Finding hands", count(), "frames")) if _has_room(out) else None
            for item in self._finished(stack.enter_context(ThreadPoolExecutor(default_workers())), sources):
                result = item.result
                assert result
                write(result)
                if film:
                    film(item.picture, result.timestamp)
                if advance:
                    advance()
                frames, with_hands = frames + 1, with_hands + bool(result.hands)
                if result.error:
                    complain(f"{result.source}: {result.error.message}")
                    refusals.append(error_for(result.error.code, "").exit_code)
        if out or sys.stdout.isatty():
            place = f"results are in {out}" if out else "for the joints, give --out or pipe the JSON"
            tell(f"{with_hands} of {frames} frames had hands, {len(refusals)} were refused; {place}")
        return max(refusals, default=0) if frames == 1 else int(bool(refusals))

    def _sources(self, paths: list[Path], reading: Reading) -> tuple[list[Iterator[Entry]], Callable[[], int | None]]:
        """Each sequence, and a way to count all frames, if that needs no recording to be read through."""
        if len(paths) > 1 and all(
            path.is_file() and len([*islice(self._opened(path, reading), 2)]) == 1 for path in paths
        ):
            # Single frames, as from a shell's wildcard, are one sequence.
            return [chain(*(self._opened(path, reading, True, i) for i, path in enumerate(paths)))], lambda: len(paths)

        def count() -> int | None:
            listed = all(path.is_dir() and not recordings_in(path) for path in paths)
            return sum(1 for path in paths for _ in self._opened(path, reading)) if listed else None

        return [self._opened(path, reading, len(paths) > 1) for path in paths], count

    def _finished(self, pool: Executor, sources: list[Iterator[Entry]]) -> Iterator[Item]:
        stems = Stems()
        for source in sources if self._track else [chain(*sources)]:
            items = (Item(entry, stems(entry.name)) for entry in source)
            yield from self._tracked(pool, items) if self._track else _mapped(pool, self._alone, items)

    def _opened(self, path: Path, reading: Reading, full_names: bool = False, index: int = 0) -> Iterator[Entry]:
        """Reads the first entry now, so that a wrong path or camera stops the run before anything is written."""
        pictures, color = self._estimator.bundle.takes_pictures, self._estimator.bundle.modality == PAIRED
        source = entries(
            path,
            reading,
            pictures=pictures,
            color=color,
            color_optional=self._asked.model is None,
            full_names=full_names,
            first_index=index,
        )
        return chain(list(islice(source, 1)), _until_broken(source, path))

    def _alone(self, item: Item) -> Item:
        return self._finish(self._find(self._load(item), None))

    def _tracked(self, pool: Executor, items: Iterable[Item]) -> Iterator[Item]:
        tracker = HandTracker(self._estimator, smooth=self._smooth)
        loaded = _mapped(pool, self._load, (replace(item, number=number) for number, item in enumerate(items)))
        return _mapped(pool, self._finish, (self._find(item, tracker) for item in loaded))

    def _refused(self, item: Item, error: HandvoxError) -> Item:
        result = Result.refused(error, self._estimator.bundle.name, source=item.entry.name, frame=item.number)
        return replace(item, frame=None, result=result)

    def _load(self, item: Item) -> Item:
        try:
            return replace(item, frame=item.entry.load())
        except HandvoxError as error:
            return self._refused(item, error)

    def _find(self, item: Item, tracker: HandTracker | None) -> Item:
        if item.frame is None:
            return item
        asked = item.frame, None, self._options
        request = tracker.request(*asked, item.number or 0) if tracker else Request(*asked)
        try:
            return replace(item, result=self._estimator.answer(request))
        except HandvoxError as error:
            return self._refused(item, error)

    def _finish(self, item: Item) -> Item:
        result, layout = item.result, self._estimator.config.layout
        assert result
        picture = None
        if item.frame and (self._overlays or self._video):
            on_color = shows_color(item.frame, self._estimator.bundle.modality == PAIRED)
            picture = overlay(item.frame, None, result.hands, self._options.axes, layout, on_color=on_color)
            if self._overlays:
                save_overlay(self._overlays, item.stem, picture, on_color)
        if self._meshes:
            save_meshes(self._meshes, item.stem, result, self._options.axes, layout, self._mesh_format)
        if self._clouds:
            save_clouds(self._clouds, item.stem, result)
        unasked: dict[str, Any] = {
            name: None for name, asked in (("vertices", self._asked.mesh), ("cloud", self._asked.cloud)) if not asked
        }
        hands = [replace(hand, **unasked) for hand in result.hands]
        return replace(item, result=replace(result, hands=hands), picture=picture)
