# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Cost against message size, as an SVG with one log-log panel for each run."""

from collections.abc import Callable, Iterator
from math import ceil, floor, log10

from report import amount, series
from rows import Json

WIDTH, HEIGHT = 460, 360
LEFT, RIGHT, TOP, BOTTOM = 64, 430, 40, 310
# The dashes keep curves apart where they coincide, and without colour.
STYLES = {"fidfd": ("#0072b2", "none"), "verbs": ("#d55e00", "7 4"),
          "tcp": ("#009e73", "2 3")}


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">'
            f'{words}</text>')


def stroke(points: list[tuple[float, float]], colour: str = "#ddd",
           dashes: str = "none", width: int = 1) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (f'<polyline points="{path}" fill="none" stroke="{colour}" '
            f'stroke-dasharray="{dashes}" stroke-width="{width}"/>')


def axis(low: int, high: int, start: int, end: int) -> Callable[[int], float]:
    per_decade = (end - start) / log10(high / low)
    return lambda value: start + per_decade * log10(value / low)


def points_of(run: Json) -> list[Json]:
    return [row for row in run["rows"] if row["size"] and not row["error"]]


def panel(run: Json, decades: range) -> Iterator[str]:
    rows = points_of(run)
    x = axis(rows[0]["size"], rows[-1]["size"], LEFT, RIGHT)
    y = axis(10 ** decades[0], 10 ** decades[-1], BOTTOM, TOP)

    yield text((LEFT + RIGHT) / 2, 24, f"Linux {series(run)}: MSG ping-pong, "
               f"{run['unit']} one way")
    yield text((LEFT + RIGHT) / 2, BOTTOM + 38, "message size")
    for cost in (10 ** decade for decade in decades):
        yield stroke([(LEFT, y(cost)), (RIGHT, y(cost))])
        yield text(LEFT - 8, y(cost) + 4, amount(cost), "end")
    for row in rows:
        yield stroke([(x(row["size"]), TOP), (x(row["size"]), BOTTOM)])
        yield text(x(row["size"]), BOTTOM + 18, row["title"])

    for index, (name, style) in enumerate(STYLES.items()):
        yield stroke([(x(row["size"]), y(row["figures"][name]))
                      for row in rows if row["figures"][name]], *style, 2)
        level = TOP + 16 + 18 * index
        yield stroke([(LEFT + 10, level), (LEFT + 40, level)], *style, 2)
        yield text(LEFT + 46, level + 4, name, "start")


def draw(runs: list[Json]) -> str | None:
    """Returns None unless some run has at least two sizes."""
    runs = [run for run in runs if len(points_of(run)) > 1]
    costs = [cost for run in runs for row in points_of(run)
             for cost in row["figures"].values() if cost]
    if not costs:
        return None
    decades = range(floor(log10(min(costs))), ceil(log10(max(costs))) + 1)

    parts = ['<svg xmlns="http://www.w3.org/2000/svg" '
             'font-family="sans-serif" font-size="12" '
             f'width="{WIDTH * len(runs)}" height="{HEIGHT}">',
             '<rect width="100%" height="100%" fill="white"/>']
    for index, run in enumerate(runs):
        parts += [f'<g transform="translate({WIDTH * index})">',
                  *panel(run, decades), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
