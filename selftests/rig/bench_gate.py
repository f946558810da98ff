# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs tools/bench/run on a copy of its page, with figures that we choose."""

import contextlib
import importlib
import io
import itertools
import json
import os
import re
import runpy
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from unittest import mock

BENCH = Path(__file__).resolve().parents[2] / "tools/bench"
sys.path.insert(0, str(BENCH))
jobs, published, rows = map(importlib.import_module,
                            ("jobs", "published", "rows"))
REAL_PAGE: Path = published.PAGE
ROW = "msg-pingpong-64$"
GUEST = {"FIDFD_TEST_ICOUNT": "1", "FIDFD_TEST_DRIVER": "rxe",
         "FIDFD_TEST_SLOW": "1", "FIDFD_TEST_ADDR": "unused"}


class Bench:
    """The script, whose jobs give the figures of a list in turn."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.page = Path(shutil.copy(REAL_PAGE, folder))
        self.kernel = "6.1.0"
        self.costs: dict[str, float] = {}
        self.jobs_run = 0
        self.output = ""

    def script(self, *args: str) -> int:
        uname = mock.Mock(release=self.kernel)
        with (mock.patch.object(published, "PAGE", self.page),
              mock.patch.object(sys, "argv", ["run", *args]),
              mock.patch.object(os, "uname", lambda: uname),
              mock.patch.dict(os.environ, GUEST),
              contextlib.redirect_stdout(io.StringIO()) as output):
            status = runpy.run_path(str(BENCH / "run"))["main"]()
        self.output = output.getvalue()
        return int(status)

    def run(self, figures: Iterable[float], *args: str, row: str = ROW) -> int:
        supply = itertools.cycle(figures)
        self.jobs_run = 0

        def measure(runner: Any, job: Any) -> dict[str, float]:
            self.jobs_run += 1
            return {"mean": next(supply), **self.costs}

        with mock.patch.object(jobs.Runner, "measure", measure):
            return self.script("--only", "fidfd", "--out", str(self.folder),
                               *args, row)

    def publish(self) -> None:
        self.script("--publish", str(self.folder / "bench.json"))

    def publish_20k(self) -> None:
        """With a spread of 1k."""
        self.run([20_500, 19_500, 20_000, 20_200, 19_900], "--runs", "5")
        self.publish()

    def record(self) -> Any:
        return json.loads((self.folder / "bench.json").read_text())["rows"][0]

    def refuses_to_publish(self) -> bool:
        try:
            self.publish()
        except jobs.Failure:
            return self.page.read_text() == REAL_PAGE.read_text()
        return False


def the_page_reads_back_as_it_is_written(bench: Bench) -> None:
    page = bench.page.read_text()
    runs = published.read(page)
    assert [run["kernel"] for run in runs] == ["6.1", "6.12"]
    assert published.write(page, runs) == page


def a_row_fails_only_beyond_its_spread(bench: Bench) -> None:
    bench.publish_20k()
    assert bench.run([10_000]) == 0
    assert bench.run([21_000]) == 0 and bench.jobs_run == 1
    assert bench.run([21_100]) == 1 and "WORSE" in bench.output


def the_limit_is_what_the_page_says(bench: Bench) -> None:
    bench.publish_20k()
    page = bench.page.read_text()
    bench.page.write_text(page.replace("20.0k", "10.0k", 1))
    assert bench.run([20_000]) == 1


def each_kernel_has_its_own_figures(bench: Bench) -> None:
    bench.kernel = "6.12.0"
    bench.run([90_000], "--runs", "5")
    bench.publish()
    assert bench.run([90_000]) == 0
    bench.kernel = "6.1.0"
    assert bench.run([90_000]) == 1
    bench.kernel = "7.0.0"
    assert bench.run([900_000]) == 0 and "none is checked" in bench.output


def a_verdict_against_a_row_is_a_median(bench: Bench) -> None:
    bench.publish_20k()
    assert bench.run([30_000, 20_000, 30_000, 20_100, 20_200]) == 0
    assert bench.record()["figures"]["fidfd"] == 20_200
    assert bench.run([30_000, 20_000, 31_000, 20_100, 25_000]) == 1


def runs_stop_once_a_majority_agree(bench: Bench) -> None:
    bench.run([10_000, 10_010, 10_020], "--runs", "5")
    assert bench.jobs_run == 3
    bench.run([10_000, 10_010, 10_100], "--runs", "5")
    assert bench.jobs_run == 5


def growth_beyond_twelve_times_fails(bench: Bench) -> None:
    assert bench.run([1200, 100], row="growth-claim") == 0
    assert bench.run([1210, 100, 1210, 1210, 100, 100],
                     row="growth-claim") == 1
    assert "MISSED" in bench.output


def publishing_keeps_what_was_not_measured(bench: Bench) -> None:
    before = published.read(bench.page.read_text())
    bench.publish_20k()
    after = published.read(bench.page.read_text())
    old, new = before[0]["rows"].pop(0), after[0]["rows"].pop(0)
    assert before == after
    assert new["figures"] == {**old["figures"], "fidfd": 20_000}
    assert new["spread"] == 1000
    assert new["ratio"] == round(20_000 / old["figures"]["verbs"], 3)


def only_medians_of_the_standard_run_are_published(bench: Bench) -> None:
    bench.run([1000], "--runs", "4")
    assert bench.refuses_to_publish()
    bench.run([1000], "--runs", "5", "--scale", "2")
    assert bench.refuses_to_publish()


def a_row_is_checked_only_once_it_is_published(bench: Bench) -> None:
    row, title = "node-spin-stream-64", "Stream, 64 B, spinning"
    page = re.sub(f"^{title} .*\n", "", bench.page.read_text(), flags=re.M)
    bench.page.write_text(page)
    assert bench.run([900_000], row=row) == 0
    bench.run([2000], "--runs", "5", row=row)
    bench.publish()
    device, one_node = bench.page.read_text().split("\nOne node\n")
    assert page.startswith(device)
    assert re.search(f"^{title} +shm +1.50 +2.00k ", one_node, re.M)
    assert bench.run([2000], row=row) == 0
    assert bench.run([2100], row=row) == 1


def costs_are_published_for_each_kernel(bench: Bench) -> None:
    for bench.kernel, interrupts in ("6.1.0", 1), ("6.12.0", 0.5):
        bench.costs = dict(zip(rows.COSTS, [interrupts, 2, 3, 0, 1280]))
        bench.publish_20k()
    assert re.search("^MSG ping-pong, 64 B +1.00 / 0.50 +2.00 +3.00 +0.00 "
                     "+1,280 B$", bench.page.read_text(), re.M)
    the_page_reads_back_as_it_is_written(bench)


def a_difference_can_be_a_target(bench: Bench) -> None:
    for ours, cell, met in ((170_000, "+100k", True),
                            (60_000, "-10.0k", True),
                            (171_000, "**+101k**", False)):
        bench.run([ours] * 3 + [70_000] * 3, "--runs", "5",
                  row="read-after-polling")
        assert bench.record()["met"] is met
        bench.publish()
        assert cell in bench.page.read_text().split()
        the_page_reads_back_as_it_is_written(bench)
        shutil.copy(REAL_PAGE, bench.page)


def a_job_fails_on_the_wrong_transport(bench: Bench) -> None:
    def passes(local: bool, packets: int, near: int, far: int) -> bool:
        result = {"operations": 1, "fidfd_operations": 1, "bytes": 8192,
                  "fidfd_local_bytes": near, "fidfd_device_bytes": far}
        runner = jobs.Runner(mock.Mock(peer=None))
        with (mock.patch.object(runner, "execute", return_value=result),
              mock.patch.object(jobs, "packets_sent",
                                side_effect=[5, 5 + packets]),
              mock.patch("time.sleep"), contextlib.suppress(jobs.Failure)):
            runner.measure(rows.Job("fidfd", "pingpong", "", local))
            return True
        return False

    assert passes(False, packets=2, near=0, far=8192)
    assert not passes(False, packets=1, near=0, far=8192)
    assert not passes(False, packets=2, near=1, far=8192)
    assert passes(True, packets=0, near=8192, far=0)
    assert not passes(True, packets=0, near=8191, far=0)
    assert not passes(True, packets=1, near=8192, far=0)
    assert not passes(True, packets=0, near=8192, far=1)


TESTS: list[Callable[[Bench], None]] = [
    the_page_reads_back_as_it_is_written,
    a_row_fails_only_beyond_its_spread,
    the_limit_is_what_the_page_says,
    each_kernel_has_its_own_figures,
    a_verdict_against_a_row_is_a_median,
    runs_stop_once_a_majority_agree,
    growth_beyond_twelve_times_fails,
    publishing_keeps_what_was_not_measured,
    only_medians_of_the_standard_run_are_published,
    a_row_is_checked_only_once_it_is_published,
    costs_are_published_for_each_kernel,
    a_difference_can_be_a_target,
    a_job_fails_on_the_wrong_transport,
]


def main() -> int:
    failed = False
    print(f"1..{len(TESTS)}")
    for number, test in enumerate(TESTS, 1):
        with tempfile.TemporaryDirectory() as folder:
            try:
                test(Bench(Path(folder)))
                print(f"ok {number} {test.__name__}")
            except Exception:
                failed = True
                print("#", traceback.format_exc().replace("\n", "\n# "))
                print(f"not ok {number} {test.__name__}")
    return failed


if __name__ == "__main__":
    sys.exit(main())
