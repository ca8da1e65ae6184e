"""Reading a request's body, within a limit."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stockpost.rules.refusals import Refusal

Receive = Callable[[], Awaitable[Any]]
Headers = dict[bytes, bytes]


class Disconnected(Exception):
    pass


async def read_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    return b"".join([chunk async for chunk in body_chunks(headers, receive, limit)])


async def body_chunks(headers: Headers, receive: Receive, limit: int) -> AsyncIterator[bytes]:
    """Refuses a body past the limit as soon as that is known, before reading it if its length is stated."""
    size, more = 0, int(headers.get(b"content-length", 0)) <= limit
    while more:
        event = await receive()
        if event["type"] != "http.request":
            raise Disconnected
        size += len(event["body"])
        if size > limit:
            break
        yield event["body"]
        if not event["more_body"]:
            return
    raise Refusal("too_large", "This request may be at most {limit} MiB.", limit=limit // 2**20)


@asynccontextmanager
async def saved_body(headers: Headers, receive: Receive, limit: int) -> AsyncIterator[Path]:
    with TemporaryDirectory(prefix="stockpost-upload-") as folder:
        path = Path(folder, "upload")
        with path.open("wb") as file:
            async for chunk in body_chunks(headers, receive, limit):
                await asyncio.to_thread(file.write, chunk)
        yield path
