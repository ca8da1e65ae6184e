"""One attempt to deliver a signed webhook."""

import ssl
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

import aiohttp
import msgspec

from stockpost.delivery.addresses import NOT_SENT, Network, describe, open_session, parse_url, read_at_most
from stockpost.delivery.schedule import parse_retry_after
from stockpost.delivery.signing import Signer
from stockpost.rules.times import to_micros

TIMEOUT = 20.0
REPLY_READ = 64 * 1024
REPLY_KEPT = 500

# With these a gateway says that it got no answer itself.
_GATEWAY_UNANSWERED = (502, 504)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=60)] = TIMEOUT
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=256)] = 32  # requests in flight, each for another document


class Outcome(msgspec.Struct, frozen=True, gc=False):
    result: Literal["delivered", "retry", "gone"]
    status: int | None  # None when there was no HTTP answer
    duration: float  # seconds
    reply: str  # the start of the answer, or why there was none
    retry_after: float | None = None  # seconds
    booked_at: int | None = None  # microseconds since the epoch
    unanswered: bool = False  # the receiver may have acted on the request


class Webhook:
    """An endpoint's connections and keys. Make it in the running loop; the caller bounds the attempts in flight."""

    def __init__(
        self,
        url: str,
        secrets: Sequence[str],
        allowed: Sequence[Network],
        *,
        timeout: float = TIMEOUT,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._url = parse_url(url)
        self._signer = Signer(secrets)
        self._session = open_session(allowed, timeout=timeout, tls=tls)

    async def attempt(self, webhook_id: str, body: bytes) -> Outcome:
        """Posts once. Whatever the network or the receiver does is an outcome, never an exception."""
        started = time.monotonic()
        timestamp = int(time.time())
        headers = {
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
            "User-Agent": "Stockpost",
            "webhook-id": webhook_id,
            "webhook-timestamp": str(timestamp),
            "webhook-signature": self._signer.sign(webhook_id, timestamp, body),
        }
        try:
            response = await self._session.post(self._url, data=body, headers=headers, allow_redirects=False)
        except (aiohttp.ClientError, OSError) as error:
            sent = not isinstance(error, NOT_SENT)
            return Outcome("retry", None, time.monotonic() - started, describe(error), unanswered=sent)
        try:
            reply = await read_at_most(response, REPLY_READ)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            reply = b""  # The status is the answer, even if its body never arrives.
        finally:
            response.release()
        return _outcome(response, reply, time.monotonic() - started)

    async def close(self) -> None:
        await self._session.close()


class _Booking(msgspec.Struct):
    booked_at: Annotated[datetime, msgspec.Meta(tz=True)]


def _outcome(response: aiohttp.ClientResponse, reply: bytes, duration: float) -> Outcome:
    status = response.status
    # PostgreSQL cannot store NUL in text.
    start = reply[:REPLY_KEPT].decode(errors="replace").replace("\0", "\ufffd")
    if 200 <= status < 300:
        return Outcome("delivered", status, duration, start, booked_at=_booked_at(reply))
    if status == 410:
        return Outcome("gone", status, duration, start)
    retry_after = parse_retry_after(response.headers.get("Retry-After", ""), time.time())
    return Outcome("retry", status, duration, start, retry_after, unanswered=status in _GATEWAY_UNANSWERED)


def _booked_at(reply: bytes) -> int | None:
    if b"booked_at" not in reply:
        return None
    try:
        return to_micros(msgspec.json.decode(reply, type=_Booking).booked_at)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
