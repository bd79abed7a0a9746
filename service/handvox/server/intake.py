"""gRPC tells a message's size only once all of it is in memory, so messages that may be large take turns to come in."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

_Message = TypeVar("_Message")
_LONGEST_WAIT_S = 5  # for a turn, so that callers who send nothing cannot shut the others out


class Intake:
    def __init__(self, longest_turn_s: float) -> None:
        """A message that takes longer goes on arriving, beside the next."""
        self._longest_turn_s, self._turn = longest_turn_s, asyncio.Lock()

    async def receive(self, read: Callable[[], Awaitable[_Message]]) -> _Message:
        has_turn = False
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT_S):
                has_turn = await self._turn.acquire()
        message = asyncio.ensure_future(read())
        try:
            await asyncio.wait([message], timeout=self._longest_turn_s)
        except asyncio.CancelledError:
            message.cancel()
            raise
        finally:
            if has_turn:
                self._turn.release()
        return await message
