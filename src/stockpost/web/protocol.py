"""uvicorn's HTTP connection, with a bound on headers and one system call for an answer."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEADER_BYTES = 64 * 1024


class Http(HttpToolsProtocol):
    _outside_a_body = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Paired(transport, self.loop)))

    def data_received(self, data: bytes) -> None:
        """uvicorn's own gathers headers without end, from anyone."""
        request = self.cycle
        self._outside_a_body += len(data)
        super().data_received(data)
        if self.cycle is not request:
            self._outside_a_body = 0
        elif self._outside_a_body > _MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The headers are too large.")

    def on_body(self, body: bytes) -> None:
        self._outside_a_body = 0
        super().on_body(body)


class _Paired:
    """uvicorn writes head and body apart. Here a write waits for a second, until the loop's next turn at most."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._held = transport, loop, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            self._held += data
            self._flush()
        else:
            self._held = data
            self._loop.call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)
