"""One stream, whichever transport carries it."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

from handvox.errors import HandvoxError, TimedOutError
from handvox.estimator import Request
from handvox.frames.camera import Camera
from handvox.frames.limits import check_bytes
from handvox.frames.newest import Newest
from handvox.options import Options
from handvox.result import Result
from handvox.server.service import Service
from handvox.tracker import HandTracker
from handvox.wire.request import EncodedFrame

_MOST_NOTICES = 4


@dataclass(frozen=True, eq=False)
class Incoming:
    frame: EncodedFrame
    camera: Camera | None
    options: Options
    recording: bool
    smooth: bool | None


class Stream:
    """Holds one waiting frame. A live stream's newer frame replaces it; a recording's waits, which slows its sender."""

    def __init__(self, service: Service, send: Callable[[Result | int], Awaitable[None]]) -> None:
        """`send` gets each result, and the number of each frame that is passed over."""
        self._service, self._send = service, send
        self._slot = Newest[tuple[int, float, Incoming]]()  # a worker takes the frame, at the last moment
        self._taken: tuple[int, int, float | None] = (0, 0, None)
        self._notices: deque[int] = deque(maxlen=_MOST_NOTICES)
        self._arrived, self._room, self._sending = asyncio.Event(), asyncio.Event(), asyncio.Lock()
        self._noticed = asyncio.Event()
        self._tracker: HandTracker | None = None
        self._model: str | None = None  # as the first frame named it
        # Their bytes count against the server's limit until they are answered or passed over.
        self._frames_held, self._camera_held, self._in_work = dict[Incoming, ExitStack](), ExitStack(), list[Incoming]()

    async def serve(self, requests: AsyncIterator[Incoming]) -> None:
        """Returns once the last frame is answered. Raises if the peer idles or the server drains."""
        reader = asyncio.ensure_future(self._read(requests))
        helpers = [asyncio.ensure_future(work) for work in (self._notify(), self._service.draining.wait())]
        for task in (reader, *helpers):
            task.add_done_callback(lambda _: self._arrived.set())
        try:
            while True:
                self._arrived.clear()
                for task in (reader, helpers[0]):
                    if task.done() and (self._slot.waiting is None or not isinstance(task.exception(), HandvoxError)):
                        task.result()
                self._service.check_ready()
                if self._slot.waiting:
                    result = await self._answer(self._slot.waiting[2])
                    while self._slot.waiting and not self._service.draining.is_set():
                        # A result is sent while the next frame is worked on.
                        result, _ = await asyncio.gather(self._answer(self._slot.waiting[2]), self._deliver(result))
                    await self._deliver(result)
                elif reader.done():
                    return
                else:
                    await self._within_idle_time(self._arrived.wait(), "sent no frame")
        finally:
            for task in (reader, *helpers):
                task.cancel()
            for held in (*self._frames_held.values(), self._camera_held):
                held.close()
            await asyncio.gather(reader, *helpers, return_exceptions=True)

    async def _within_idle_time(self, waiting: Awaitable[object], what: str) -> None:
        seconds = self._service.settings.idle_timeout
        try:
            async with asyncio.timeout(seconds):
                await waiting
        except TimeoutError:
            raise TimedOutError(f"the stream {what} for {seconds:g} s; open a new one") from None

    async def _deliver(self, message: Result | int) -> None:
        async with self._sending:
            await self._within_idle_time(self._send(message), "read no result")

    async def _notify(self) -> None:
        while await self._noticed.wait():
            self._noticed.clear()
            while self._notices:
                await self._deliver(self._notices.popleft())

    async def _read(self, requests: AsyncIterator[Incoming]) -> None:
        number, camera = -1, None
        async for request in requests:
            number = number + 1 if request.frame.number is None else request.frame.number
            if request.camera is not camera:
                self._camera_held.close()
                if camera := request.camera:
                    self._camera_held.enter_context(self._service.holding_rays(camera.rays))
            held = self._frames_held[request] = ExitStack()
            held.enter_context(self._service.holding(request.frame.byte_count))
            while request.recording and self._slot.waiting:
                self._room.clear()
                await self._room.wait()
            self._offer(number, request)
            del request  # or an idle stream would keep its last frame

    def _offer(self, number: int, request: Incoming) -> None:
        if replaced := self._slot.put((number, perf_counter(), request)):
            self._frames_held.pop(replaced[2]).close()
            self._notices.append(replaced[0])
            self._noticed.set()
        self._arrived.set()

    async def _answer(self, first: Incoming) -> Result:
        if self._tracker is None:
            smooth = not first.recording if first.smooth is None else first.smooth
            self._model = first.options.model
            self._tracker = HandTracker(self._service.estimator(self._model), smooth=smooth)
        if first.frame.color:  # which a sensor's first frames may lack; a pair takes over its depth model's tracks
            self._tracker.estimator = self._service.estimator(self._model, with_color=True)
        estimator, options = self._tracker.estimator, first.options
        del first  # a newer frame may replace it while it waits
        try:
            result = await self._service.run(estimator, options, partial(self._prepare, self._tracker), in_stream=True)
        except HandvoxError as error:
            result = Result.refused(error, estimator.bundle.name)
        self._frames_held.pop(self._in_work.pop()).close()
        self._room.set()
        number, skipped, timestamp = self._taken
        if skipped:
            self._service.telemetry.skipped.labels(estimator.bundle.name).inc(skipped)
        return replace(result, frame=number, skipped=skipped, timestamp=timestamp)

    def _prepare(self, tracker: HandTracker) -> Request:
        (number, arrived, request), skipped = self._slot.take()
        self._taken, self._in_work = (number, skipped, None), [request]
        check_bytes(request.frame.byte_count, self._service.settings.max_body_bytes)
        frame = request.frame.for_modality(tracker.estimator.bundle.modality).decode(request.camera)
        self._taken = number, skipped, frame.timestamp
        if frame.timestamp is None and not request.recording:
            frame = replace(frame, timestamp=arrived)
        return tracker.request(frame, request.camera, request.options, number)
