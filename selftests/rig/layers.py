#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Print where the module's source breaks its layering or lacks a comment.

Includes and calls go only down LAYERS, the RDMA stack is named only in xprt/,
no cycle of calls crosses layers, each file opens with a comment, and each
non-static function has kernel-doc.
This reads the text alone, and relies on clang-format's layout.
"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# From the top: folders, and the files that are in none.
LAYERS = ["main.c abi.c", "diag", "ep", "proto", "conn", "xprt", "queues",
          "mm", "core", "compat.h limits.h"]
RANK = {name: rank for rank, names in enumerate(LAYERS)
        for name in names.split()}
EXEMPT = {"kunit", "probes"}
# Any layer may use what these declare.
TRACING = {"diag/events.h", "diag/trace.h"}

NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(\\.|[^"\\])*"|'(\\.|[^'\\])'""",
                      re.DOTALL)
INCLUDE = re.compile(r'^#\s*include "(.*)"', re.MULTILINE)
DEFINITION = re.compile(r"^(\w[\w *]*\n?)\b(\w+)\([^;{}]*\)\n\{", re.MULTILINE)
# A tag or a field may be spelled like a function.
NAME = re.compile(r"(?:\b(?:struct|union|enum)\s+|\.|->)\w+|(\w+)")
# struct rdma_cgroup belongs to the cgroup core.
RDMA = re.compile(r"\b(?!rdma_cgroup\b)(ib|rdma)_\w+", re.IGNORECASE)


def layer(name: str) -> str:
    return name.split("/")[0]


class Source:
    """One file. Its code is its text with comments and strings blanked."""

    def __init__(self, root: Path, path: Path) -> None:
        self.path = path
        self.name = path.relative_to(root).as_posix()
        self.text = path.read_text()
        self.code = NOT_CODE.sub(lambda m: re.sub(".", " ", m[0]), self.text)
        self.functions = list(DEFINITION.finditer(self.code))
        self.names = [m for m in NAME.finditer(self.code) if m[1]]

    def at(self, offset: int, message: str) -> str:
        row = self.text.count("\n", 0, offset) + 1
        return f"{self.path}:{row}: {message}"

    def documents(self, function: re.Match[str]) -> bool:
        before = self.text[:function.start()]
        comment = before[before.rfind("\n/*") + 1:]
        return (comment.startswith(f"/**\n * {function[2]}() - ")
                and comment.partition("*/")[2] == "\n")


class Tree:
    def __init__(self, root: Path) -> None:
        self.sources = [Source(root, path)
                        for path in sorted(root.rglob("*.[ch]"))
                        if path.relative_to(root).parts[0] not in EXEMPT]
        self.tracing = {m[1] for source in self.sources
                        if source.name in TRACING for m in source.names}
        self.homes: dict[str, list[str]] = defaultdict(list)
        for source in self.sources:
            for m in source.functions:
                if source.name.endswith(".h") or "static" not in m[1].split():
                    self.homes[m[2]].append(source.name)

    def uses(self, source: Source) -> Iterator[tuple[re.Match[str], str]]:
        """Each mention of another file's function, and that file."""
        own = {m[2] for m in source.functions}
        for m in source.names:
            if m[1] not in own:
                for home in self.homes.get(m[1], []):
                    yield m, home

    def faults(self, source: Source) -> Iterator[str]:
        rank = RANK.get(layer(source.name))
        if rank is None:
            yield source.at(0, "is in no layer")
            return
        if not source.text.partition("\n")[2].startswith("/*"):
            yield source.at(0, "has no opening comment")
        for m in INCLUDE.finditer(source.text):
            if layer(m[1]) not in RANK or ".." in m[1]:
                yield source.at(m.start(), f"includes {m[1]}, of no layer")
            elif RANK[layer(m[1])] < rank and m[1] not in TRACING:
                yield source.at(m.start(), f"includes {m[1]}, from above")
        for m, home in self.uses(source):
            tracing = layer(home) == "diag" and m[1] in self.tracing
            if RANK.get(layer(home), rank) < rank and not tracing:
                yield source.at(m.start(), f"uses {m[1]}() of {home}, above")
        if layer(source.name) != "xprt":
            for m in RDMA.finditer(source.code):
                yield source.at(m.start(), f"names {m[0]} outside xprt/")
        for m in source.functions:
            if "static" not in m[1].split() and not source.documents(m):
                yield source.at(m.start(), f"{m[2]}() has no kernel-doc")

    def cycles(self) -> list[list[str]]:
        """Groups of files that all reach each other."""
        reach: dict[str, set[str]] = {s.name: set() for s in self.sources}
        for source in self.sources:
            for m, home in self.uses(source):
                # A call is indented, and a declaration is not.
                row = source.code.rfind("\n", 0, m.start()) + 1
                if source.code[row] == "\t":
                    reach[source.name].add(home)
        for via in reach:
            for targets in reach.values():
                if via in targets:
                    targets |= reach[via]
        groups = {frozenset(b for b in reach[a] if a in reach[b])
                  for a in reach}
        return sorted(sorted(group) for group in groups if len(group) > 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path,
                        default=Path("kernel"), help="the module's source")
    parser.add_argument("--cycles", action="store_true",
                        help="print the cycles of calls between files instead")
    args = parser.parse_args()
    tree = Tree(args.root)
    if not tree.sources:
        parser.error(f"no source in {args.root}")
    if args.cycles:
        for group in tree.cycles():
            print(f"{len(group)} files:", *group)
        return 0
    faults = [fault for s in tree.sources for fault in tree.faults(s)]
    # Without another fault, such a cycle can only pass through an event.
    faults = faults or ["a cycle of calls crosses folders: " + " ".join(group)
                        for group in tree.cycles()
                        if len({*map(layer, group)}) > 1]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
