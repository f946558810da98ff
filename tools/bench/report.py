# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Rows as text, for the terminal and for the performance page."""

from rows import COST_TABLE, COSTS, DEVICE, NODE, Json

LINE = "{:<25}{:>9}  {:<14}{:>9}{:>7}{:>7}  {:<6}{:>9}{:>10}  {:<5}"
SPREAD = "{:>9}{:>9}"


def amount(value: float | None, unit: str = "time") -> str:
    if value is None:
        return ""
    if unit == "bytes":
        return f"{value:,.0f} B"
    if unit == "calls":
        return f"{value:.2f}"
    if unit == "%":
        return f"{value:.2f}%"
    for scale, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if value >= scale * 0.9995:
            return f"{value / scale:#.3g}".rstrip(".") + suffix
    return f"{value:.0f}"


def pair(row: Json) -> tuple[str, str, str]:
    """fidfd's figure, and the label and figure of what it is held against."""
    (_, ours), (label, theirs) = [*row["figures"].items(), ("", None)][:2]
    return amount(ours, row["unit"]), label, amount(theirs, row["unit"])


def ratio(row: Json) -> str:
    if row["ratio"] is None:
        return ""
    if row["unit"] == "excess":
        return "+-"[row["ratio"] < 0] + amount(abs(row["ratio"]))
    return f"{row['ratio']:.3f}"


def target(row: Json) -> str:
    if row["target"] is None:
        return ""
    if row["unit"] == "time":
        return f"{row['target']:.2f}"
    if row["unit"] == "excess":
        return "+" + amount(row["target"])
    suffix = {"bytes": " B", "%": "%"}.get(row["unit"], "")
    return f"{row['target']:,}{suffix}"


def cost_cells(row: Json) -> list[str]:
    return [amount(row["costs"].get(key),
                   "bytes" if key.endswith("bytes") else "calls")
            for key in COSTS]


def heading() -> str:
    return (LINE.format("row", "fidfd", "against", "other", "ratio", "target",
                        "", "spread", "published", "") +
            (SPREAD * 2).format("median", "p99", "o.median", "o.p99"))


def line(row: Json) -> str:
    if row["error"]:
        return f"{row['name']:<25}FAILED: {row['error']}"
    verdict = {True: "met", False: "MISSED", None: ""}[row["met"]]
    text = LINE.format(row["name"], *pair(row), ratio(row),
                       target(row).replace(" B", ""), verdict,
                       amount(row["spread"] if row["runs"] > 1 else None,
                              row["unit"]),
                       amount(row["published"], row["unit"]),
                       "WORSE" if row["worse"] else "")
    for label in [*row["figures"]][:2]:
        result = row["results"].get(label, {})
        text += SPREAD.format(amount(result.get("median")),
                              amount(result.get("p99")))
    text = text.rstrip()
    if row["costs"]:
        text += "\n    each: " + ", ".join(
            f"{name.lower()} {cell}"
            for name, cell in zip(COSTS.values(), cost_cells(row)))
    return text


def series(run: Json) -> str:
    return ".".join(run["kernel"].split(".")[:2])


def page_cells(row: Json | None) -> list[str]:
    if not row or row["error"]:
        return ["failed" if row else "", "", "", ""]
    ours, _, theirs = pair(row)
    cells = [ours, amount(row.get("spread"), row["unit"]), theirs, ratio(row)]
    if row["met"] is False:
        judged = 3 if row["unit"] in ("time", "excess") else 0
        cells[judged] = f"**{cells[judged]}**"
    return cells


def table(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines)]
    rule = ["=" * width for width in widths]
    return "".join(
        "  ".join(map(str.ljust, cells, widths)).rstrip() + "\n"
        for cells in (rule, lines[0], rule, *lines[1:], rule))


def section_of(row: Json) -> str:
    """The results of release 0.1.0 name none."""
    return str(row.get("section", NODE if row.get("local") else DEVICE))


def page_table(runs: list[Json], section: str) -> str:
    """One section of several runs in reStructuredText, missed targets bold."""
    lines = [["Work", "Against", "Target"]]
    for run in runs:
        lines[0] += [f"fidfd {series(run)}", "Spread", "Other", "Ratio"]
    named = [{row["name"]: row for row in run["rows"]} for run in runs]
    for row in runs[0]["rows"]:
        if row["size"] is None and section_of(row) == section:
            against = pair(row)[1].removeprefix("verbs;")
            lines.append([row["title"], against, target(row)])
            for rows in named:
                lines[-1] += page_cells(rows.get(row["name"]))
    return table(lines)


def cost_table(runs: list[Json]) -> str:
    """Each run has every row. A cell has each run's figure, unless equal."""
    lines = [["Work", *COSTS.values()]]
    for rows in zip(*(run["rows"] for run in runs)):
        if rows[0]["name"] in COST_TABLE:
            lines.append([rows[0]["title"], *(
                cells[0] if len(set(cells)) == 1 else
                " / ".join(cell or "?" for cell in cells)
                for cells in zip(*map(cost_cells, rows)))])
    return table(lines)


def sweep_table(runs: list[Json]) -> str:
    """The plot's points. Each run has every row."""
    sweeps = [[row for row in run["rows"] if row["size"]] for run in runs]
    lines = [["Size"], *([row["title"]] for row in sweeps[0])]
    for run, rows in zip(runs, sweeps):
        lines[0] += [f"fidfd {series(run)}", "Spread",
                     *[*rows[0]["figures"]][1:]]
        for cells, row in zip(lines[1:], rows):
            ours, *others = row["figures"].values()
            cells += map(amount, [ours, row["spread"], *others])
    return table(lines)
