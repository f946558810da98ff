#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Print where the module breaks a rule that no other checker knows.

The manual's table must have each limit of kernel/limits.h with its value, and
nothing may write to the kernel's log without a limit on the rate.
"""

import pathlib
import re

UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
UNLIMITED_LOG = re.compile(
    r"\b(printk|WARN|WARN_ON"
    r"|(pr|dev|ibdev)_(alert|crit|err|warn|notice|info))\(")


def number(text: str) -> int:
    """Reads "SZ_4K", "65,536" and "4 KiB"."""
    digits = int(re.sub(r"\D", "", text))
    return digits * UNITS.get(text.removesuffix("iB")[-1], 1)


def limits(path: str, pattern: str) -> set[tuple[str, int]]:
    found = re.findall(pattern, pathlib.Path(path).read_text(), re.MULTILINE)
    return {(name, number(value)) for name, value in found}


defined = limits("kernel/limits.h",
                 r"^#define FIDFD_((?:MAX|DEF)_\w+)\s+(\S.*)$")
documented = limits("Documentation/limits.rst",
                    r"^``((?:MAX|DEF)_\w+)`` +([\d,]+(?: [KMGT]iB)?)")
for name, value in sorted(defined ^ documented):
    where = "kernel/limits.h" if (name, value) in defined else "the manual"
    print(f"only {where} has {name} as {value}")

for source in sorted(pathlib.Path("kernel").rglob("*.[ch]")):
    lines = source.read_text().splitlines()
    for row, (before, line) in enumerate(zip(["", *lines], lines), 1):
        if UNLIMITED_LOG.search(line) and "if (__ratelimit(" not in before:
            print(f"{source}:{row}: logs without a rate limit")
