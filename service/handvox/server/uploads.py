"""Reads a REST request's body, within the limits, and never onto disk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from handvox.errors import BadFrameError, BadOptionError, TimedOutError
from handvox.frames.limits import MOST_BYTES, check_bytes
from handvox.server.service import Service

PARTS = ("frame", "color", "camera", "rays")


class _InMemoryParser(MultiPartParser):
    spool_max_size = MOST_BYTES + 1


@asynccontextmanager
async def uploaded(service: Service, request: Request) -> AsyncIterator[dict[str, bytes]]:
    """The body as the part `frame`, or a form's files by their names."""
    limit, idle_s = service.settings.max_body_bytes, service.settings.idle_timeout
    check_bytes(int(request.headers.get("content-length", 0)), limit)
    with ExitStack() as held:
        chunks, size = [], 0
        try:
            async with asyncio.timeout(idle_s):
                async for chunk in request.stream():
                    size += len(chunk)
                    check_bytes(size, limit)
                    held.enter_context(service.holding(len(chunk)))
                    chunks.append(chunk)
        except TimeoutError:
            raise TimedOutError(f"the upload took over {idle_s:g} s; send it again") from None
        except ClientDisconnect:
            raise ConnectionResetError from None
        is_form = request.headers.get("content-type", "").startswith("multipart/form-data")
        parts = await _form_files(request, chunks) if is_form else {"frame": b"".join(chunks)}
        chunks.clear()
        yield parts


async def _form_files(request: Request, chunks: list[bytes]) -> dict[str, bytes]:
    async def replay() -> AsyncGenerator[bytes]:
        for chunk in chunks:
            yield chunk

    try:
        form = await _InMemoryParser(request.headers, replay(), max_files=len(PARTS), max_fields=len(PARTS)).parse()
    except (MultiPartException, ValueError) as error:
        raise BadFrameError(f"the form cannot be parsed ({error}); send the file itself as the body") from None
    parts = {name: part.encode() if isinstance(part, str) else await part.read() for name, part in form.items()}
    await form.close()
    if "frame" not in parts or parts.keys() - PARTS or len(form.multi_items()) > len(parts):
        raise BadOptionError(
            "a form has one file named frame, and perhaps color, camera and rays; options go in the query"
        )
    return parts
