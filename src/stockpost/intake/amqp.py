"""One connection to RabbitMQ, reading one queue: pika's callbacks as coroutines."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

from pika import BasicProperties, URLParameters
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.exceptions import AMQPError, ChannelClosedByBroker

MAX_HELD_BYTES = 64 * 2**20
_HEARTBEAT = 10  # seconds; the broker takes the queue from a node that misses two or three
_ACCESS_REFUSED, _NOT_FOUND = 403, 404


class Delivery(NamedTuple):
    tag: int
    properties: BasicProperties
    body: bytes


class Closed(ConnectionError):
    """The channel or the connection is gone, and what was not acknowledged is back in the queue."""

    def __init__(self, cause: object) -> None:
        super().__init__(repr(cause))
        self.reply = cause.reply_code if isinstance(cause, ChannelClosedByBroker) else None


class Flooded(Exception):
    """The broker sent more bytes ahead than are worth holding."""


def read_url(url: str) -> URLParameters:
    """Raises ValueError."""
    if not url.startswith(("amqp://", "amqps://")):
        raise ValueError("it must begin with amqp:// or amqps://")
    parameters = URLParameters(url)
    if parameters.heartbeat is None:
        parameters.heartbeat = _HEARTBEAT
    return parameters


class Feed:
    def __init__(self, url: str, queue: str) -> None:
        self._url, self._queue = url, queue
        self._changed = asyncio.Event()
        self._ended: Exception | None = None
        self._held: list[Delivery] = []
        self._held_bytes = 0
        self._channel: Any = None

    async def __aenter__(self) -> Self:
        opened: list[Any] = []
        self._connection = AsyncioConnection(read_url(self._url), self._noting(opened), self._end, self._end)
        try:
            await self._until(lambda: opened)
            await self._open_channel()
        except BaseException:
            self._close()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        self._close()
        await asyncio.sleep(0)  # lets the last acknowledgement out

    async def declare(self) -> None:
        """A queue that exists is left as it is, so that operators can choose its type."""
        try:
            await self.counts()
        except Closed as closed:
            if closed.reply != _NOT_FOUND:
                raise
            await self._open_channel()
            await self._call(self._channel.queue_declare, self._queue, durable=True)
        # RabbitMQ grants the right to publish by exchange, so each partner needs one of its own.
        await self._call(self._channel.exchange_declare, self._queue, "fanout", durable=True)
        await self._call(self._channel.queue_bind, self._queue, self._queue)

    async def counts(self) -> tuple[int, int]:
        """Messages that wait in the broker, and consumers."""
        found = await self._call(self._channel.queue_declare, self._queue, passive=True)
        return found.message_count, found.consumer_count

    async def consume(self, prefetch: int) -> bool:
        """Become the queue's only consumer, unless another node is."""
        # A queue with a single active consumer refuses an exclusive one, and has no need of it.
        for exclusive in (True, False):
            if (await self.counts())[1]:
                break
            try:
                await self._call(self._channel.basic_qos, prefetch_count=prefetch)
                await self._call(self._channel.basic_consume, self._queue, self._hold, exclusive=exclusive)
                return True
            except Closed as closed:
                if closed.reply != _ACCESS_REFUSED or not exclusive:
                    raise
                await self._open_channel()
        return False

    async def take(self, most: int, seconds: float) -> list[Delivery]:
        """What has come, in order; nothing if nothing comes in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._until(lambda: self._held)
        taken, self._held = self._held[:most], self._held[most:]
        self._held_bytes -= sum(len(delivery.body) for delivery in taken)
        return taken

    def acknowledge(self, last: Delivery) -> None:
        """It, and all before it."""
        if self._ended:
            raise self._ended
        self._channel.basic_ack(last.tag, multiple=True)

    def _hold(self, channel: Any, method: Any, properties: BasicProperties, body: bytes) -> None:
        if self._held_bytes > MAX_HELD_BYTES and len(self._held) > 2:
            self._ended = self._ended or Flooded()
            self._close()
        elif not self._ended:
            self._held.append(Delivery(method.delivery_tag, properties, body))
            self._held_bytes += len(body)
        self._changed.set()

    async def _open_channel(self) -> None:
        opened: list[Any] = []
        if not self._connection.is_open:
            raise Closed("the connection is closed")
        self._ended = None
        self._channel = self._connection.channel(on_open_callback=self._noting(opened))
        self._channel.add_on_close_callback(self._end)
        self._channel.add_on_cancel_callback(lambda _: self._end(None, "the queue was deleted"))
        await self._until(lambda: opened)

    async def _call(self, method: Callable[..., object], *arguments: Any, **named: Any) -> Any:
        if self._ended:
            raise self._ended
        replies: list[Any] = []
        method(*arguments, **named, callback=self._noting(replies))
        await self._until(lambda: replies)
        return replies[0].method

    def _noting(self, replies: list[Any]) -> Callable[[Any], None]:
        def note(reply: Any) -> None:
            replies.append(reply)
            self._changed.set()

        return note

    async def _until(self, happened: Callable[[], object]) -> None:
        while not (self._ended or happened()):
            self._changed.clear()
            await self._changed.wait()
        if self._ended:
            raise self._ended

    def _end(self, source: object, cause: object) -> None:
        self._ended = self._ended or Closed(cause)
        self._changed.set()

    def _close(self) -> None:
        with suppress(AMQPError):  # it is closed already
            self._connection.close()
