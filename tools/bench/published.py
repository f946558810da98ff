# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The published figures, and whether a row has become worse than they are.

They are kept nowhere but in the tables of the performance page.
"""

import re
from itertools import cycle
from pathlib import Path

import report
from jobs import Failure
from rows import (COSTS, DEVICE, FIDFD, NODE, ROWS, RUNS, WIRE, Json, judge,
                  new_record)

PAGE = Path(__file__).resolve().parents[2] / "Documentation/performance.rst"
TABLE = re.compile(r"(?<=--publish writes this table\.\n\n)(?:.+\n)+")
SUFFIXES = {"k": 1e3, "M": 1e6, "G": 1e9}


def number(cell: str) -> float | None:
    """The reverse of report.amount()."""
    if not cell:
        return None
    parts = re.fullmatch(r"([+-]?\d[\d,]*(?:\.\d+)?)([kMG%]| B|)",
                         cell.strip("*"))
    if not parts:
        raise Failure(f"{PAGE.name} has {cell!r} where a figure belongs")
    return float(parts[1].replace(",", "")) * SUFFIXES.get(parts[2], 1)


def cells_of(table: str) -> list[list[str]]:
    rule, *lines = table.splitlines()
    starts = [column.start() for column in re.finditer("=+", rule)]
    return [[line[start:end].strip()
             for start, end in zip(starts, [*starts[1:], len(line)])]
            for line in lines if line != rule]


def read_record(title: str, cells: list[str]) -> Json:
    row = next((row for row in ROWS if row.title == title), None)
    if not row:
        raise Failure(f"{PAGE.name} has {title!r}, which is no row")
    ours, spread, *others = map(number, cells)
    record = new_record(row)
    record["figures"] = dict(zip(row.jobs, [ours, *others]))
    record["spread"] = spread
    if row.size is None:
        record["ratio"] = others[1]
    if ours is not None and row.target is not None:
        record["met"] = not any("*" in cell for cell in cells)
    return record


def read_costs(table: str, kernels: list[dict[str, Json]]) -> None:
    for title, *cells in cells_of(table)[1:]:
        for key, cell in zip(COSTS, cells):
            for records, part in zip(kernels, cycle(cell.split(" / "))):
                if title in records and part.strip("?"):
                    records[title]["costs"][key] = number(part)


def read(page: str) -> list[Json]:
    """The page's tables, as one run of every row for each kernel."""
    tables = TABLE.findall(page)
    if len(tables) != 5:
        raise Failure(f"cannot find the tables in {PAGE}")
    costs = tables.pop(2)
    found: dict[str, dict[str, Json]] = {}
    for heading, *lines in map(cells_of, tables):
        for at, name in enumerate(heading):
            if name.startswith(f"{FIDFD} "):
                found.setdefault(name.split()[1], {}).update(
                    (line[0], read_record(line[0], line[at:at + 4]))
                    for line in lines)
    read_costs(costs, [*found.values()])
    return [{"kernel": kernel, "unit": "instructions",
             "rows": [records.get(row.title, new_record(row)) for row in ROWS]}
            for kernel, records in found.items()]


def write(page: str, runs: list[Json]) -> str:
    tables = iter([report.page_table(runs, DEVICE),
                   report.sweep_table(runs),
                   report.cost_table(runs),
                   report.page_table(runs, WIRE),
                   report.page_table(runs, NODE)])
    return TABLE.sub(lambda _: next(tables), page)


def records_for(run: Json, runs: list[Json]) -> dict[str, Json]:
    """Of @runs, the rows by name that @run can be compared with."""
    return {record["name"]: record for other in runs
            if run["standard"] and report.series(other) == report.series(run)
            for record in other["rows"]}


def is_worse(record: Json, before: Json | None) -> bool | None:
    """None if either figure is missing.

    A figure that was published with no spread is given the one just measured.
    """
    figure = record["figures"][FIDFD]
    if not before or figure is None or before["figures"][FIDFD] is None:
        return None
    spread = before["spread"] or record["spread"]
    printed = number(report.amount(figure, record["unit"])) or 0
    return bool(round(printed - before["figures"][FIDFD] - spread, 6) > 0)


def merge(runs: list[Json], run: Json) -> None:
    """Puts @run's figures into @runs; what it has not measured stays."""
    records = records_for({"standard": False, **run}, runs)
    if not records:
        raise Failure("the page takes only runs of \"make bench\", unscaled")
    for new in run["rows"]:
        if new["error"]:
            raise Failure(f"{new['name']} has failed: {new['error']}")
        record = records[new["name"]]
        if new["figures"][FIDFD] is not None:
            if new["runs"] < RUNS:
                raise Failure(f"the page takes only --runs {RUNS} or more")
            record["spread"] = new["spread"]
            record["costs"] = new.get("costs", {})
        record["figures"].update(
            (label, figure) for label, figure in new["figures"].items()
            if figure is not None)
        judge(record)
