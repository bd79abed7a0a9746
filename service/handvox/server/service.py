"""What the transports share: the models, the scheduler, the key and the limits."""

import asyncio
import gc
import hmac
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from handvox.bundles.bundle import DEFAULT_MODEL, PAIRED, Bundle
from handvox.errors import BadOptionError, HandvoxError, OverloadedError, UnauthorizedError, UnavailableError
from handvox.estimator import HandEstimator, Request
from handvox.frames.frame import Frame
from handvox.numerics.arrays import Array
from handvox.options import Options
from handvox.result import Result
from handvox.server.scheduler import Scheduler
from handvox.server.settings import Settings
from handvox.server.telemetry import Telemetry
from handvox.system.memory import give_back_freed_memory
from handvox.wire.request import EncodedFrame

_DEFAULT_MODELS = DEFAULT_MODEL, "color", PAIRED
_SWEEP_AFTER_S = 1
_HELD_BODIES = 4  # of the largest size: the bytes that all waiting frames and tables of rays together may hold


def _is_slow(estimator: HandEstimator) -> bool:
    return (estimator.bundle.manifest["kind"], estimator.backend.device) == ("paper", "cpu")


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.models: dict[str, HandEstimator] = {}
        for bundle in map(Bundle.open, settings.model or _DEFAULT_MODELS):
            if bundle.name in self.models:
                raise BadOptionError(f"two models are named {bundle.name!r}; rename one's folder")
            # One thread for each frame: under many streams that beats sharing the cores within a frame.
            self.models[bundle.name] = HandEstimator(bundle, settings.backend, threads=1)
        self.telemetry = Telemetry(self.models)
        self.scheduler = Scheduler(settings.worker_count, self.telemetry)
        self.slow_lane = Scheduler(1, self.telemetry, "slow")
        self.telemetry.workers.set(settings.worker_count)
        self.warm, self.leaving, self.draining = False, asyncio.Event(), asyncio.Event()
        self.requests = self.streams = self._held_bytes = 0
        self._sweeping = False

    def warm_up(self) -> None:
        """Check each model against its reference, and load the kernels of every kind of frame and lens."""
        for estimator in self.models.values():
            estimator.verify()
            for frame in estimator.modality.warm_up_frames():
                estimator.estimate(frame)
        self.warm = True

    def estimator(self, model: str | None, *, with_color: bool = False) -> HandEstimator:
        """The named model or the first; or, for depth `with_color`, the pair that has the first as its half."""
        if model is not None and model not in self.models:
            raise BadOptionError(f"this server has no model {model!r:.40}; it has {', '.join(self.models)}")
        named, pair = self.models[model or next(iter(self.models))], self.models.get(PAIRED)
        return pair if with_color and not model and pair and pair.bundle.folder == named.bundle.folder else named

    def _lane(self, estimator: HandEstimator, options: Options) -> Scheduler:
        """Work that takes a CPU tenths of a second is kept from holding up work that takes hundredths."""
        by_gravity = options.registration == "nrga" and (options.mesh or options.cloud)
        is_slow = _is_slow(estimator) and not all(map(_is_slow, self.models.values()))
        return self.slow_lane if by_gravity or is_slow else self.scheduler

    def routed(self, frame: EncodedFrame, options: Options) -> tuple[EncodedFrame, Options]:
        """A single request with colour, given its model, and less what that does not read."""
        if not frame.color:
            return frame, options
        bundle = self.estimator(options.model, with_color=True).bundle
        return frame.for_modality(bundle.modality), replace(options, model=bundle.name)

    def takes_pictures(self, options: Options) -> bool:
        return self.estimator(options.model).bundle.takes_pictures

    def authorize(self, authorization: object) -> None:
        """`authorization` is the value of that header: "Bearer" and one of the keys."""
        scheme, _, offered = str(authorization or "").partition(" ")
        matches = [hmac.compare_digest(offered.strip().encode(), key.encode()) for key in self.settings.api_key or ()]
        if matches and not (scheme.lower() == "bearer" and any(matches)):
            raise UnauthorizedError("the API key is missing or wrong; send it as 'Authorization: Bearer KEY'")

    def check_ready(self, *, for_a_balancer: bool = False) -> None:
        """A server that is leaving tells balancers so, but takes the work that they still send."""
        if self.draining.is_set() or (for_a_balancer and self.leaving.is_set()):
            raise UnavailableError("the server is shutting down; try again")
        if not self.warm:
            raise UnavailableError("the server is warming up; try again when /readyz answers 200")

    @contextmanager
    def request_slot(self) -> Iterator[None]:
        self.check_ready()
        if self.requests >= self.settings.max_queue:
            raise OverloadedError("the server has more requests than it can serve; try again, or send fewer at once")
        self.requests += 1
        try:
            yield
        except BaseException:
            self._sweep_soon()
            raise
        finally:
            self.requests -= 1

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Count the bytes of a frame that is in memory."""
        if self._held_bytes + size > _HELD_BODIES * max(self.settings.max_body_bytes, 2**24):
            raise OverloadedError("the server holds too many large frames; try again, or send fewer at once")
        self._held_bytes += size
        try:
            yield
        finally:
            self._held_bytes -= size

    def holding_rays(self, rays: Array | None) -> AbstractContextManager[None]:
        """Count a table of rays, and the lens that is built from it."""
        return self.holding(0 if rays is None else 3 * rays.nbytes)

    @contextmanager
    def stream_slot(self) -> Iterator[None]:
        self.check_ready()
        if self.streams >= self.settings.max_streams:
            raise OverloadedError(f"the server has its {self.streams} streams open; try again, or raise --max-streams")
        self.streams += 1
        try:
            with self.telemetry.streams.track_inprogress():
                yield
        finally:
            self.streams -= 1
            self._sweep_soon()

    def _sweep_soon(self) -> None:
        """Tracebacks and closed connections hold their frames in cycles, and Python's collector ignores their size."""

        def sweep() -> None:
            self._sweeping = False
            gc.collect()  # of the few objects that were made after the warm-up
            give_back_freed_memory()

        if not self._sweeping:
            self._sweeping = True
            asyncio.get_running_loop().call_later(_SWEEP_AFTER_S, sweep)

    async def estimate(self, decode: Callable[[], Frame], options: Options) -> Result:
        return await self.run(self.estimator(options.model), options, lambda: Request(decode(), None, options))

    async def run(
        self, estimator: HandEstimator, options: Options, prepare: Callable[[], Request], *, in_stream: bool = False
    ) -> Result:
        model = estimator.bundle.name
        try:
            result = await self._lane(estimator, options).run(estimator, prepare, in_stream=in_stream)
        except HandvoxError as error:
            self.telemetry.frames.labels(model, error.code).inc()
            self._sweep_soon()
            raise
        self.telemetry.frames.labels(model, "hands" if result.hands else "no_hand").inc()
        self.telemetry.hands.labels(model).inc(len(result.hands))
        return result
