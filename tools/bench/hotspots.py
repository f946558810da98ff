# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Where a job's timed loop spends its time, as sampled by perf."""

import subprocess
import tempfile
from collections import Counter

from jobs import Failure, Runner
from rows import Job

Samples = Counter[tuple[str, str]]

# A prime, so that the samples do not fall in step with a loop.
PERIOD = 20011


def sample(runner: Runner, job: Job) -> Samples:
    """Count the samples by object and function."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        data = f"{directory}/perf.data"
        result = runner.measure(job, [
            "perf", "record", "--quiet", "--all-cpus", "--no-buildid",
            "--no-bpf-event", "--clockid=monotonic", "--event=cpu-clock",
            f"--count={PERIOD}", "--mmap-pages=2048", f"--output={data}",
            "--"])
        if "span" not in result:
            raise Failure(f"{job.test} has no timed loop to profile")
        text = subprocess.check_output([
            "perf", "report", "--quiet", "--stdio", "--field-separator=;",
            "--fields=sample,dso,symbol", f"--input={data}",
            "--time={:.6f},{:.6f}".format(*result["span"])], text=True)

    counts: Samples = Counter()
    for line in filter(str.strip, text.splitlines()):
        count, where, symbol = map(str.strip, line.split(";")[:3])
        counts[where, symbol.split("] ")[-1]] += int(count)
    return counts


def profile(runner: Runner, job: Job) -> list[str]:
    """Lines that share an operation's cost out to objects, then functions."""
    # Sampling costs time of its own, so the whole comes from a plain run.
    counts = sample(runner, job)
    cost = runner.result(job)["mean"]
    total = sum(counts.values())
    objects: Samples = Counter()
    for (where, _), count in counts.items():
        objects[where, "(all)"] += count
    ranked = objects.most_common() + counts.most_common()

    return [f"{cost:10.0f} for each operation, from {total} samples"] + [
        f"{cost * count / total:10.0f} {count / total:6.1%} {where:<20} {name}"
        for (where, name), count in ranked]
