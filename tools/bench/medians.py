# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A row's figures, as the medians of several runs."""

from collections.abc import Callable

import published
from jobs import Failure
from rows import (COSTS, FIDFD, FIGURES, RUNS, Job, Json, Row, judge,
                  new_record)

# Runs that are this close, as a share of their figure, agree.
AGREEMENT = 0.005
# Runs in one boot can be more alike than builds and boots are.
LEAST_SPREAD = 0.01
LAST_DIGIT = {"time": 1, "excess": 1, "bytes": 1, "calls": 0.01, "%": 0.01}

# Gives the result of a job's run with that number.
Source = Callable[[Job, int], Json]


def repeat(source: Source, row: Row, job: Job, runs: int) -> list[Json]:
    """The results, lowest figure first.

    Once a majority of the runs agree, the median of all must lie among them,
    so the rest are left out.
    """
    figure_of = FIGURES[row.figure][0]
    results: list[Json] = []
    for run in range(runs):
        results = sorted([*results, source(job, run)], key=figure_of)
        low, high = figure_of(results[0]), figure_of(results[-1])
        if len(results) > runs // 2 and high - low <= AGREEMENT * low:
            break
    return results


def measure(source: Source, row: Row, jobs: dict[str, Job], runs: int) -> Json:
    figure_of, unit = FIGURES[row.figure]
    record = new_record(row)
    record["runs"] = runs
    for label, job in jobs.items():
        try:
            results = repeat(source, row, job, runs)
        except Failure as failure:
            record["error"] = f"{label}: {failure}"
            return record
        record["results"][label] = results[len(results) // 2]
        median = record["figures"][label] = figure_of(record["results"][label])
        if label == FIDFD:
            record["costs"] = {key: value for key, value in
                               record["results"][label].items()
                               if key in COSTS}
            record["samples"] = samples = [*map(figure_of, results)]
            record["spread"] = max(samples[-1] - samples[0],
                                   LEAST_SPREAD * median, LAST_DIGIT[unit])
    judge(record)
    return record


def fails(record: Json) -> bool:
    return bool(record["error"] or record["worse"] or
                (record["firm"] and record["met"] is False))


def examine(source: Source, row: Row, jobs: dict[str, Job], runs: int,
            before: Json | None) -> Json:
    """Measures a row, and more often if a few runs say that it fails."""
    record = measure(source, row, jobs, runs)
    record["published"] = before and before["figures"][FIDFD]
    record["worse"] = published.is_worse(record, before)
    if runs < RUNS and fails(record) and not record["error"]:
        return examine(source, row, jobs, RUNS, before)
    return record
