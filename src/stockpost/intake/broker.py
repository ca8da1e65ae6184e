"""The RabbitMQ door: one queue for each partner, acknowledged after the commit.

Order needs no lock. Whichever node reads a queue starts at its first unacknowledged message and posts in order, so
a node that wakes from a freeze with old deliveries in hand can only replay them.
"""

import asyncio
import hashlib
import time
from functools import partial
from itertools import groupby
from urllib.parse import quote

import structlog
from prometheus_client import Gauge

from stockpost.engine.submissions import Submission
from stockpost.hub import Hub
from stockpost.intake import doors
from stockpost.intake.amqp import Delivery, Feed, Flooded
from stockpost.intake.files import send_sterling
from stockpost.rules.refusals import Refusal
from stockpost.rules.senders import Sender

log = structlog.get_logger()

_BACKLOG = Gauge("stockpost_broker_backlog", "Messages that wait in the partner's queue.", ["partner"])
PREFETCH = 3000
RUN = 1000
# The broker limits what it sends ahead by count alone, so large messages need a narrow window.
_NARROW_PREFETCH = 3
_SMALL = 16 * 1024
_SMALL_BEFORE_WIDENING = 100
_PARSED_INLINE = 2**20
_LOOK = 1.0  # seconds
_LONGEST_NAME = 127


def queue_name(partner: str) -> str:
    """Also the name of its exchange. Client libraries allow few characters in either."""
    name = "stockpost." + quote(partner, safe="").replace("~", "%7E").replace("%", "#")
    return name if len(name) <= _LONGEST_NAME else f"stockpost.#{hashlib.sha256(partner.encode()).hexdigest()}"


async def consume(hub: Hub, url: str) -> None:
    await doors.for_each_partner(hub, "broker", partial(_consume, hub, url))


async def _consume(hub: Hub, url: str, sender: Sender) -> None:
    try:
        await _read_queue(hub, url, sender, PREFETCH)
    except Flooded:
        await _read_queue(hub, url, sender, _NARROW_PREFETCH)


async def _read_queue(hub: Hub, url: str, sender: Sender, prefetch: int) -> None:
    """Returns when a narrow window is needed no longer."""
    queue = queue_name(sender.name)
    async with Feed(url, queue) as feed:
        await feed.declare()
        doors.DOOR_UP.labels("broker", sender.name).set(1)
        while not await feed.consume(prefetch):
            _BACKLOG.labels(sender.name).set((await feed.counts())[0])
            await asyncio.sleep(_LOOK)
        log.info("consuming", queue=queue, prefetch=prefetch)
        small, counted_at = 0, 0.0
        while prefetch == PREFETCH or small < _SMALL_BEFORE_WIDENING:
            if deliveries := await feed.take(RUN, _LOOK):
                await _post(hub, sender, deliveries)
                feed.acknowledge(deliveries[-1])
                small = small + len(deliveries) if all(len(each.body) < _SMALL for each in deliveries) else 0
            if time.monotonic() > counted_at + (5 * _LOOK if deliveries else 0):
                counted_at = time.monotonic()
                _BACKLOG.labels(sender.name).set((await feed.counts())[0])


async def _post(hub: Hub, sender: Sender, deliveries: list[Delivery]) -> None:
    for is_xml, run in groupby(deliveries, lambda delivery: doors.is_xml(delivery.body)):
        await (_post_xml if is_xml else _post_envelopes)(hub, sender, list(run))


async def _post_envelopes(hub: Hub, sender: Sender, deliveries: list[Delivery]) -> None:
    def read() -> list[Submission]:
        return [doors.read_envelope(sender, each.body, each.properties.message_id) for each in deliveries]

    is_small = sum(len(each.body) for each in deliveries) < _PARSED_INLINE
    await doors.store(hub, read() if is_small else await asyncio.to_thread(read))


async def _post_xml(hub: Hub, sender: Sender, deliveries: list[Delivery]) -> None:
    eof_root = await doors.eof_root_of(hub, sender)
    read = await asyncio.to_thread(
        lambda: [doors.read_xml(sender, each.body, eof_root, *_keys(each)) for each in deliveries]
    )
    messages: list[Submission] = []
    for delivery, submission in zip(deliveries, read, strict=True):
        if submission is None:
            await doors.store(hub, messages)
            await _post_file(hub, sender, delivery)
            messages = []
        else:
            messages.append(submission)
    await doors.store(hub, messages)


async def _post_file(hub: Hub, sender: Sender, delivery: Delivery) -> None:
    stated, message_id = _keys(delivery)
    try:
        await doors.patiently(lambda: send_sterling(hub, sender, stated or message_id, delivery.body))
    except Refusal as refusal:
        if not doors.is_stored(refusal):
            await doors.store(hub, [doors.kept(sender, delivery.body, message_id, refusal)])


def _keys(delivery: Delivery) -> tuple[str | None, str | None]:
    """The Idempotency-Key header, and the message id."""
    headers = {str(name).lower(): value for name, value in (delivery.properties.headers or {}).items()}
    return _text(headers.get("idempotency-key")), _text(delivery.properties.message_id)


def _text(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)
