"""Small line charts of a percentage, as inline SVG: importing matplotlib would slow every run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

WIDTH, HEIGHT = 320, 220
LEFT, RIGHT, TOP, BOTTOM = 52, 304, 10, 176  # of the area inside the axes


class Point(NamedTuple):
    x: float
    y: float  # from 0 to 1
    label: str = ""  # shown under the pointer
    ends: Sequence[float] = ()  # of an interval around y
    radius: float = 3


@dataclass(frozen=True)
class Chart:
    """What `templates/chart.html` draws.

    Attributes:
        lines: the first is solid, and the others dashed.
        x_ticks: the first and the last are the axis's ends.
        floor: the y axis reaches down at least this far, and up to 100%.
    """

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Sequence[Point]]
    x_ticks: Sequence[float]
    floor: float = 0.0
    caption: str = ""

    @property
    def y_ticks(self) -> list[int]:
        lowest = min(self.floor, *(y for line in self.lines for p in line for y in (p.y, *p.ends)))
        step = round_step(100 * (1 - lowest))
        return [tick for tick in range(100, -1, -step) if tick > 100 * lowest - step]

    def across(self, x: float) -> float:
        first, last = self.x_ticks[0], self.x_ticks[-1]
        return round(LEFT + (RIGHT - LEFT) * (x - first) / (last - first), 1)

    def down(self, y: float) -> float:
        return round(TOP + (BOTTOM - TOP) * (1 - y) / (1 - self.y_ticks[-1] / 100), 1)


def round_step(span: float) -> int:
    """The least of 1, 2, 5, 10, 20 and so on that covers a span in five steps."""
    power = 10 ** int(math.log10(max(span / 5, 1)))
    return next(step * power for step in (1, 2, 5, 10) if 5 * step * power >= span)
