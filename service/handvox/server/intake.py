"""gRPC tells a message's size only once all of it is in memory, so messages that may be large take turns to come in."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

_LONGEST_WAIT_S = 5  # while nothing arrives, so that callers who send nothing cannot shut the others out


class Intake:
    def __init__(self, longest_turn_s: float) -> None:
        """A message that takes longer goes on arriving, beside the next."""
        self._longest_turn_s, self._turn = longest_turn_s, asyncio.Lock()
        self._waits: set[asyncio.Timeout] = set()

    async def receive[Message](self, read: Callable[[], Awaitable[Message]]) -> Message:
        has_turn = await self._take_turn()
        message = asyncio.ensure_future(read())
        try:
            await asyncio.wait([message], timeout=self._longest_turn_s)
        except asyncio.CancelledError:
            message.cancel()
            raise
        finally:
            if has_turn:
                self._turn.release()
        arrived = await message
        for wait in self._waits if has_turn else ():  # the line is moving, so those in it do not all give up at once
            if not wait.expired():
                wait.reschedule(asyncio.get_running_loop().time() + _LONGEST_WAIT_S)
        return arrived

    async def _take_turn(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT_S) as wait:
                self._waits.add(wait)
                try:
                    return await self._turn.acquire()
                finally:
                    self._waits.remove(wait)
        return False
