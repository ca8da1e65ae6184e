"""When a failed delivery is tried again."""

import random
from collections.abc import Callable
from datetime import UTC
from email.utils import parsedate_to_datetime

_MINUTE, _HOUR = 60, 3600

# Close together at first, so that a short outage is soon made good; about three days in all.
DELAYS = (
    *(5, 10, 20, 40),
    *(minutes * _MINUTE for minutes in (1, 2, 3, 5, 10, 20, 30)),
    *(hours * _HOUR for hours in (1, 2, 4, 4, 6, 6, 6, 6, 6, 6, 6, 6, 6)),
)
JITTER = 0.2
LONGEST_RETRY_AFTER = 6 * _HOUR


def next_delay(
    failures: int, retry_after: float | None = None, chance: Callable[[], float] = random.random
) -> float | None:
    """Seconds to wait after this many failed attempts (from 1), or None when it is time to give up.

    Retry-After only lengthens a wait: a receiver that keeps asking for none would use up every attempt at once.
    """
    if failures > len(DELAYS):
        return None
    return max(DELAYS[failures - 1] * (1 + JITTER * chance()), retry_after or 0)


def parse_retry_after(header: str, now: float) -> float | None:
    """The seconds that a Retry-After header asks for, capped; None for garbage."""
    text = header.strip()
    try:
        seconds = float(text) if text.isascii() and text.isdigit() else _http_date(text) - now
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), LONGEST_RETRY_AFTER)


def _http_date(text: str) -> float:
    moment = parsedate_to_datetime(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
