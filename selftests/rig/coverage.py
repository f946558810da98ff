#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Usage: coverage.py MODULE_DIR LOGS

Merge the gcov counts that guests have left in the folders of LOGS. Print each
file's share of lines that ran, and list the others in LOGS/uncovered.txt.
"""

import collections
import json
import pathlib
import subprocess
import sys
import tempfile

Lines = dict[str, dict[int, bool]]


def read_counts(counts: pathlib.Path, notes: pathlib.Path, ran: Lines) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "unit.gcda").symlink_to(counts)
        pathlib.Path(folder, "unit.gcno").symlink_to(notes)
        result = subprocess.run(
            ["gcov-12", "--json-format", "--stdout", "unit.gcda"],
            cwd=folder, check=False, capture_output=True, text=True)
    if result.returncode:
        print(f"left out, as from another build: {counts}", file=sys.stderr)
        return
    for source in json.loads(result.stdout)["files"]:
        _, ours, name = source["file"].rpartition(f"/{module.name}/")
        if not ours or name.startswith("kernel/kunit/"):
            continue
        for line in source["lines"]:
            number = line["line_number"]
            ran[name][number] = ran[name].get(number) or line["count"] > 0


def show(name: str, lines: list[bool]) -> None:
    print(f"{100 * sum(lines) / len(lines):5.1f}% of {len(lines):5}  {name}")


module, logs = (pathlib.Path(arg).resolve() for arg in sys.argv[1:])
ran: Lines = collections.defaultdict(dict)
for counts in sorted(logs.glob("*/*.gcda")):
    unit = counts.stem.replace("%", "/")
    read_counts(counts, module / f"{unit}.gcno", ran)
if not ran:
    sys.exit(f"no counts in {logs}: run the debug kernel with GCOV=1")

with open(logs / "uncovered.txt", "w") as uncovered:
    for name, lines in sorted(ran.items()):
        if not lines:
            continue
        show(name, list(lines.values()))
        text = (module / name).read_text().splitlines()
        for number in sorted(n for n, hit in lines.items() if not hit):
            print(f"{name}:{number}:{text[number - 1]}", file=uncovered)
show("in all", [hit for lines in ran.values() for hit in lines.values()])
