"""The geometry of the charts. Places are percentages, so that a chart fills any width while its text keeps its size."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import count

from msgspec import Struct

from stockpost.rules.quantities import ONE, to_text


class Bar(Struct, frozen=True):
    at: int
    value: int
    x: float
    width: float
    height: float


class Bars(Struct, frozen=True):
    top: int
    bars: list[Bar]


class Steps(Struct, frozen=True):
    top: str
    middle: str
    start: int
    end: int
    path: str


def bars(values: Sequence[tuple[int, int]]) -> Bars:
    top, step = _round_up(max(value for _, value in values)), 100 / len(values)
    return Bars(
        top,
        [
            Bar(at, value, round(step * (index + 0.14), 2), round(step * 0.72, 2), _height(value, top))
            for index, (at, value) in enumerate(values)
        ],
    )


def steps(levels: Sequence[tuple[int, Decimal]], end: int) -> Steps:
    """A level holds until the next one. `levels` are oldest first."""
    top, start = _round_up(max(level for _, level in levels)), levels[0][0]
    length = max(1, end - start)
    moves = [f"H{100 * (at - start) / length:.2f}V{100 - 100 * level / top:.2f}" for at, level in levels]
    path = f"M0,{100 - 100 * levels[0][1] / top:.2f}{''.join(moves[1:])}H100"
    return Steps(str(top), to_text(top * ONE // 2), start, end, path)


def _height(value: int, top: int) -> float:
    return round(max(1.5, 100 * value / top), 2) if value else 0


def _round_up(highest: int | Decimal) -> int:
    """A top of the scale that halves into a round number."""
    tops = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    return int(next(top for top in tops if top >= highest))
