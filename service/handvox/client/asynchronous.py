"""The gRPC client, for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from handvox.client.blocking import Client
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.hand.topology import Topology
from handvox.numerics.arrays import Array
from handvox.options import Axes
from handvox.result import Result


class AsyncClient:
    """`Client`, with the same arguments, run off the event loop."""

    def __init__(self, address: str = "127.0.0.1:50051", **settings: Any) -> None:
        self._client = Client(address, **settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)

    async def estimate(
        self, depth: Array | Frame, camera: Camera | None = None, *, color: Array | None = None, **options: Any
    ) -> Result:
        return await asyncio.to_thread(self._client.estimate, depth, camera, color=color, **options)

    async def topology(self, axes: Axes = "opencv", model: str | None = None) -> Topology:
        return await asyncio.to_thread(self._client.topology, axes, model)

    async def takes_pictures(self, model: str | None = None) -> bool:
        return await asyncio.to_thread(self._client.takes_pictures, model)

    async def track(
        self,
        frames: Iterable[Array | Frame] | AsyncIterable[Array | Frame],
        camera: Camera | None = None,
        **options: Any,
    ) -> AsyncGenerator[Result]:
        loop = asyncio.get_running_loop()
        results = self._client.track(
            _pulled(frames, loop) if isinstance(frames, AsyncIterable) else frames, camera, **options
        )
        waiter = ThreadPoolExecutor(1)  # its own, since a stream would hold one of the loop's few threads for good
        try:
            while result := await loop.run_in_executor(waiter, next, results, None):
                yield result
        finally:
            results.close()
            waiter.shutdown(wait=False)


def _pulled(frames: AsyncIterable[Array | Frame], loop: asyncio.AbstractEventLoop) -> Iterator[Array | Frame]:
    iterator = aiter(frames)

    async def pull() -> Array | Frame | None:
        return await anext(iterator, None)

    while (frame := asyncio.run_coroutine_threadsafe(pull(), loop).result()) is not None:
        yield frame
