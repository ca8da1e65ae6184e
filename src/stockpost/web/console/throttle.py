"""Slowing down the guessing of passwords, on this node."""

from collections import OrderedDict
from collections.abc import Hashable

_REMEMBERED = 100_000


class Throttle:
    """At most `attempts` in any `seconds`. Each is counted as it begins, so that parallel ones gain nothing."""

    def __init__(self, attempts: int, seconds: float) -> None:
        self._attempts = attempts
        self._seconds = seconds
        self._made: OrderedDict[Hashable, list[float]] = OrderedDict()

    def wait(self, key: Hashable, now: float) -> float:
        made = self._made.get(key, [])
        return max(0, made[0] + self._seconds - now) if len(made) == self._attempts else 0

    def count(self, key: Hashable, now: float) -> None:
        self._made[key] = [*self._made.pop(key, []), now][-self._attempts :]
        if len(self._made) > _REMEMBERED:
            self._made.popitem(last=False)

    def forgive(self, key: Hashable) -> None:
        self._made.pop(key, None)
