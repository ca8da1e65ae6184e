"""Telling whether a resent message is the one that its key first brought."""

import hashlib
from decimal import Decimal
from typing import Any

from msgspec import Raw, json

from stockpost.rules.decoding import BOM, UNREADABLE

# More than 50,000 full lines have. Taking millions of tiny values apart would hold the write lock for a minute.
_MOST_VALUES = 500_000
_decode = json.Decoder(float_hook=Decimal).decode


def fingerprint(payload: bytes) -> bytes:
    """The same for one JSON value however it is spaced, ordered and spelt. It stands in for a pruned payload."""
    try:
        canonical = _canonical(payload.removeprefix(BOM))
    except UNREADABLE:
        canonical = payload.strip()
    return hashlib.sha256(canonical).hexdigest().encode()


def _canonical(payload: bytes) -> bytes:
    if payload.count(b",") + payload.count(b"[") + payload.count(b"{") > _MOST_VALUES:
        return json.format(payload, indent=-1)  # only its spacing may differ
    return json.encode(_normal(_decode(payload)), order="sorted")


def _normal(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _normal(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_normal(each) for each in value]
    if isinstance(value, Decimal | int) and not isinstance(value, bool):
        # Decimal.normalize would round to 28 digits.
        sign, digits, exponent = Decimal(value).as_tuple()
        kept = "".join(map(str, digits)).rstrip("0")
        return Raw(f"{'-' * sign}{kept}e{int(exponent) + len(digits) - len(kept)}" if kept else "0")
    return value
