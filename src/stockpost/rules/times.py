"""Instants: integer microseconds since 1970 inside, RFC 3339 outside."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_micros(moment: datetime) -> int:
    """Never below zero, so that a placeholder such as 0001-01-01 can be shown again in any time zone."""
    return max(0, (moment - _EPOCH) // _MICROSECOND)


def to_datetime(micros: int) -> datetime:
    return _EPOCH + _MICROSECOND * micros


def to_optional_datetime(micros: int | None) -> datetime | None:
    return None if micros is None else to_datetime(micros)
