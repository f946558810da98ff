# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What is measured, what it is compared with, and the targets."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

KIB = 1024
MIB = KIB * KIB
FIDFD, VERBS, RXM, TCP = "fidfd", "verbs", "verbs;ofi_rxm", "tcp"
SHM, TCP_RXM = "shm", "tcp;ofi_rxm"
# Open MPI's own shared memory, which is no libfabric provider.
VADER = "vader"
# The tests that are MPI programs, each called fidfd-TEST.
MPI_TESTS = ("overlap", "mpi-pingpong")

# What an adapter charges for: the keys in a result, and their headings.
COSTS = {"interrupts": "Interrupts", "system_calls": "Calls",
         "work_requests": "Requests", "registrations": "Registrations",
         "copied_bytes": "Copied"}
# The tests whose loops do nothing but the operation that they measure.
COSTED_TESTS = ("pingpong", "stream", "write", "read", "add", "fetch-add",
                "rpc")
# The rows whose costs the page shows.
COST_TABLE = ("msg-pingpong-64", "msg-pingpong-64K", "msg-pingpong-1M",
              "msg-stream-64", "msg-stream-64K", "rdm-pingpong-64",
              "rdm-stream-64", "spin-64", "write-8", "write-8-single",
              "write-64K", "read-8-single", "read-64K", "fetch-add-8-single",
              "rpc-1M")

# The page has a table for each.
SECTIONS = DEVICE, WIRE, NODE = "device", "wire", "node"

# Wires, in the words of tc-netem(8). On the first, all but the delay is noise.
# The second holds 256 KiB in a round trip, and is far slower than the CPU.
DELAY_NS = 100_000_000
LONG_WIRE = f"delay {DELAY_NS // 1000}us"
SLOW_WIRE = "delay 6554us rate 160mbit"

Json = dict[str, Any]

# A published figure, and a verdict against a row, is the median of so many.
RUNS = 5

# The figure that a row takes from a job's result, and its unit.
FIGURES: dict[str, tuple[Callable[[Json], Any], str]] = {
    "mean": (lambda result: result["mean"], "time"),
    "median": (lambda result: result["median"], "time"),
    "excess": (lambda result: result["mean"], "excess"),
    "interrupts": (lambda result: result["interrupts"], "calls"),
    "p99": (lambda result: result["p99"], "time"),
    "crossings": (lambda result: result["crossings"], "calls"),
    "round-crossings": (lambda result: result["round_crossings"], "time"),
    "memory": (lambda result: result["mean"], "bytes"),
    "syscalls": (lambda result: max(result["syscalls"]), "calls"),
    "left": (lambda result: 100 * result["wait"] / result["transfer"], "%"),
}


class Job(NamedTuple):
    """One run of a program. The options are those of fidfd-bench."""
    provider: str
    test: str
    options: str
    # Its traffic must stay off the RDMA device.
    local: bool = False
    # The two sides are at the ends of so many of the rig's wires, shaped so.
    wire: str = ""
    rails: int = 1
    environment: tuple[str, ...] = ()


class Row(NamedTuple):
    name: str
    title: str
    # By label: fidfd's first, then the one to compare it with.
    jobs: dict[str, Job]
    # Limits their ratio if the figure is a time, their difference if it is an
    # excess, else fidfd's own figure.
    target: float | None = None
    figure: str = "mean"
    # Set on the rows that are points of the plot.
    size: int | None = None
    # Missing the target fails the run.
    firm: bool = False

    @property
    def local(self) -> bool:
        return self.jobs[FIDFD].local

    @property
    def section(self) -> str:
        if self.jobs[FIDFD].wire:
            return WIRE
        return NODE if self.local else DEVICE


def new_record(row: Row) -> Json:
    """What bench.json says of a row, before it is measured."""
    return {"name": row.name, "title": row.title, "size": row.size,
            "unit": FIGURES[row.figure][1], "target": row.target,
            "firm": row.firm, "local": row.local, "section": row.section,
            "ratio": None, "met": None, "error": None,
            "runs": 0, "spread": None, "published": None, "worse": None,
            "figures": dict.fromkeys(row.jobs), "costs": {}, "results": {}}


def judge(record: Json) -> None:
    """Fills in the ratio or difference, and whether the target is met."""
    judged, other = [*record["figures"].values(), None][:2]
    if record["unit"] == "time":
        judged = record["ratio"] = judged / other if judged and other else None
    elif record["unit"] == "excess":
        judged = record["ratio"] = judged - other if judged and other else None
    if judged is not None and record["target"] is not None:
        record["met"] = judged <= record["target"]


def short(size: int) -> str:
    for unit, suffix in (MIB, "M"), (KIB, "K"):
        if size >= unit:
            return f"{size // unit}{suffix}"
    return str(size)


def spelled(size: int) -> str:
    name = short(size)
    return f"{name} B" if name.isdigit() else f"{name[:-1]} {name[-1]}iB"


def samples(size: int, window: int) -> int:
    """Enough for about 100 million instructions on Soft-RoCE."""
    return max(4, min(1000, 100_000_000 // ((30_000 + 10 * size) * window)))


def options(size: int, window: int = 1) -> str:
    return f"-s {size} -w {window} -n {samples(size, window)}"


def beside(incumbent: str, test: str, flags: str,
           wire: str = "") -> dict[str, Job]:
    if incumbent == RXM:
        flags += " -r"
    return {name: Job(name, test, flags, wire=wire)
            for name in (FIDFD, incumbent)}


def loaded(test: str, flags: str, much: int, little: int) -> dict[str, Job]:
    return {FIDFD: Job(FIDFD, test, f"{flags} -l {much}"),
            f"fidfd, {little}": Job(FIDFD, test, f"{flags} -l {little}")}


def messages() -> Iterator[Row]:
    targets = (
        # test, window, size, MSG, RDM
        ("pingpong", 1, 64, 0.90, 0.75),
        ("pingpong", 1, 4 * KIB, 1.10, 0.90),
        ("pingpong", 1, 64 * KIB, 1.05, 1.00),
        ("pingpong", 1, MIB, 1.03, 1.03),
        ("stream", 64, 64, 0.50, 0.40),
        ("stream", 64, 64 * KIB, 1.05, 0.95),
    )
    for column, (kind, incumbent) in enumerate((("msg", VERBS), ("rdm", RXM))):
        for test, window, size, *target in targets:
            work = test.replace("pingpong", "ping-pong")
            yield Row(f"{kind}-{test}-{short(size)}",
                      f"{kind.upper()} {work}, {spelled(size)}",
                      beside(incumbent, test, options(size, window)),
                      target[column])


def waiting() -> Iterator[Row]:
    small = options(64)
    yield Row("spin-64", "MSG ping-pong, 64 B, spinning",
              beside(VERBS, "pingpong", f"{small} -y"), 1.15)
    for kind, incumbent in ("msg", VERBS), ("rdm", RXM):
        yield Row(f"syscalls-{kind}",
                  f"{kind.upper()} system calls, round trip",
                  beside(incumbent, "pingpong", f"{small} -c"), 2, "syscalls")
    yield Row("connect", "Connect and first round trip",
              beside(VERBS, "connect", "-n 16"), 1.00)
    yield Row("overlap", "MPI_Wait after sleeping, 4 MiB",
              beside(RXM, "overlap", ""), 5, "left")


def progress() -> Iterator[Row]:
    for kind, flag in ("msg", ""), ("rdm", " -r"):
        for name, work, test, flags, target in (
                ("spin", "both spinning", "pingpong", f"{options(64)} -y",
                 0.05),
                ("stream", "stream", "stream", options(64, 64), 0.1)):
            yield Row(f"interrupts-{name}-{kind}",
                      f"{kind.upper()} interrupts, {work}",
                      {FIDFD: Job(FIDFD, test, flags + flag)}, target,
                      "interrupts")
    for kind, flag in ("msg", ""), ("rdm", " -r"):
        yield Row(f"empty-poll-{kind}",
                  f"{kind.upper()} empty poll, 1,000 idle peers",
                  loaded("empty", f"-y -w 256 -n 100{flag}", 1000, 1), 1.10,
                  "median")
    read = "-s 8 -w 1 -n 40"
    yield Row("read-after-polling", "Read, 8 B, target had polled",
              {FIDFD: Job(FIDFD, "read-busy", f"{read} -y"),
               "had slept": Job(FIDFD, "read-busy", read)}, 100_000, "excess")
    yield Row("mpi-64K", "Open MPI, 64 KiB, on the device",
              {name: Job(name, "mpi-pingpong", f"-s {64 * KIB} -n 100")
               for name in (FIDFD, RXM)}, 1.00)


def remote_memory() -> Iterator[Row]:
    def row(test: str, size: int, window: int, incumbent: str,
            target: float | None) -> Row:
        single = window == 1
        return Row(f"{test}-{short(size)}" + "-single" * single,
                   f"{test.capitalize()}, {spelled(size)}" +
                   ", one at a time" * single,
                   beside(incumbent, test, options(size, window)), target)

    for test in "write", "read":
        for size in 8, 4 * KIB, 64 * KIB:
            target = {4 * KIB: 1.25, 64 * KIB: 1.05}.get(size)
            yield row(test, size, 64, VERBS, target)
            yield row(test, size, 1, VERBS, None)
    for test in "add", "fetch-add":
        for window in 64, 1:
            yield row(test, 8, window, RXM, 1.00)
    yield Row("rpc-1M", "Storage RPC, 1 MiB",
              beside(RXM, "rpc", options(MIB)), 1.00)


def pinned(jobs: dict[str, Job]) -> dict[str, Job]:
    return jobs | {FIDFD: jobs[FIDFD]._replace(
        environment=("FI_FIDFD_RMA=hardware",))}


def pinned_regions() -> Iterator[Row]:
    for test in "write", "read":
        for size in 8, 4 * KIB:
            yield Row(f"pinned-{test}-{short(size)}",
                      f"Pinned {test}, {spelled(size)}, one at a time",
                      pinned(beside(VERBS, test, options(size))), 1.15)
    yield Row("pinned-rpc-1M", "Pinned storage RPC, 1 MiB",
              pinned(beside(RXM, "rpc", options(MIB))), 1.00)


def scale() -> Iterator[Row]:
    yield Row("idle-connections", "Ping-pong, 1,000 idle connections",
              loaded("pingpong", options(64), 1000, 0), 1.05)
    for call in "wait", "poll":
        yield Row(f"set-{call}", f"fi_{call}, 10,000 members",
                  loaded(call, "-n 100", 10_000, 10), 1.20)
    for test in "posted", "unexpected":
        yield Row(f"match-{test}", f"Match behind 10,000 {test}",
                  loaded(test, "-s 8 -n 40", 10_000, 10), 1.50)
    yield Row("memory-peer", "Kernel memory, idle peer",
              {FIDFD: Job(FIDFD, "peers", "-s 1024 -w 16 -l 256")},
              32 * KIB, "memory")
    yield Row("memory-address", "Kernel memory, unused address",
              {FIDFD: Job(FIDFD, "addresses", "-l 100000")}, 64, "memory")


def growth() -> Iterator[Row]:
    """Ten times the work may cost twelve times as much."""
    for test, title in (
            ("any-tag-held", "10,000 any-tag receives, late"),
            ("any-tag-posted", "10,000 any-tag receives, early"),
            ("wild-held", "10,000 wildcard receives, late"),
            ("wild-posted", "10,000 wildcard receives, early"),
            ("claim", "10,000 claims"),
            ("cancel", "10,000 cancels"),
            ("cancel-triggered", "10,000 cancels, triggered")):
        yield Row(f"growth-{test}", title,
                  loaded(test, "-s 8 -n 1", 10_000, 1000), 12, firm=True)


def sweep() -> Iterator[Row]:
    for size in 64, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB:
        jobs = {name: Job(name, "pingpong", options(size))
                for name in (FIDFD, VERBS, TCP)}
        yield Row(f"plot-{short(size)}", spelled(size), jobs, size=size)


def one_node() -> Iterator[Row]:
    def jobs(other: str, test: str, flags: str) -> dict[str, Job]:
        return {name: Job(name, test, flags, local=True)
                for name in (FIDFD, other)}

    # shm takes page faults until it has been once round its queues of 1,024
    # entries. The warm-up covers that, except at 1 MiB, where they are 0.3%.
    targets = (
        # test, window, size, (samples, target) for spinning and for blocking
        ("pingpong", 1, 64, (5000, 1.3), (1000, 0.35)),
        ("pingpong", 1, 4 * KIB, (5000, 1.2), (1000, 0.45)),
        ("pingpong", 1, 64 * KIB, (5000, 1.0), (200, 0.60)),
        ("pingpong", 1, MIB, (40, 1.0), (40, 0.60)),
        ("stream", 64, 64, (100, 1.5), (50, 0.25)),
    )
    ways = (("spin", "spinning", SHM, " -y"),
            ("block", "blocking", TCP_RXM, ""))
    for column, (way, manner, other, flag) in enumerate(ways):
        for test, window, size, *columns in targets:
            count, target = columns[column]
            work = test.replace("pingpong", "ping-pong").capitalize()
            flags = f"-r -s {size} -w {window} -n {count}{flag}"
            yield Row(f"node-{way}-{test}-{short(size)}",
                      f"{work}, {spelled(size)}, {manner}",
                      jobs(other, test, flags), target)
    for size, count in (64, 1000), (MIB, 40):
        yield Row(f"node-mpi-{short(size)}",
                  f"Open MPI ping-pong, {spelled(size)}",
                  jobs(VADER, "mpi-pingpong", f"-s {size} -n {count}"))


def crossings() -> Iterator[Row]:
    def row(name: str, title: str, jobs: dict[str, Job],
            target: float | None) -> Row:
        return Row(f"cross-{name}", f"Crossings: {title}", jobs, target,
                   "crossings")

    # The warm-up lets the round trip be measured, and the buffers grow.
    def rounds(size: int) -> str:
        return f"-s {size} -w 1 -n {32 if size <= 256 * KIB else 1}"

    for kind, incumbent, most in ("msg", VERBS, 1), ("rdm", RXM, 3):
        for size, target in ((8, 1), (4 * KIB, 1), (32 * KIB, 1),
                             (64 * KIB, 1), (256 * KIB, most), (MIB, None),
                             (16 * MIB, None)):
            yield row(f"{kind}-{short(size)}",
                      f"{kind.upper()}, {spelled(size)}",
                      beside(incumbent, "pingpong", rounds(size), LONG_WIRE),
                      target)
    # Three, and two for which Soft-RoCE's registration waits.
    for size in 32 * KIB, 256 * KIB:
        jobs = beside(RXM, "pingpong", rounds(size), LONG_WIRE)
        jobs[FIDFD] = jobs[FIDFD]._replace(
            environment=(f"FI_FIDFD_EAGER_LIMIT={16 * KIB}",))
        yield row(f"rendezvous-{short(size)}", f"rendezvous, {spelled(size)}",
                  jobs, 5)
    for test in "write", "read":
        for size in 8, 64 * KIB:
            yield row(f"{test}-{short(size)}", f"{test}, {spelled(size)}",
                      beside(VERBS, test, rounds(size), LONG_WIRE), 2)
        for size in 8, 4 * KIB:
            yield row(f"pinned-{test}-{short(size)}",
                      f"pinned {test}, {spelled(size)}",
                      pinned(beside(VERBS, test, rounds(size), LONG_WIRE)), 2)
    for kind, incumbent in ("msg", VERBS), ("rdm", RXM):
        yield Row(f"cross-{kind}-stream",
                  f"Crossings: {kind.upper()}, 64 of 32 KiB",
                  beside(incumbent, "stream", f"-s {32 * KIB} -w 64 -n 8",
                         LONG_WIRE), 1.25, "round-crossings")


def full_link() -> Iterator[Row]:
    for name, title, flags in (
            ("64M", "one message, 64 MiB", f"-s {64 * MIB} -w 1 -n 1"),
            ("stream-64K", "stream, 64 KiB", f"-s {64 * KIB} -w 64 -n 4")):
        yield Row(f"link-{name}", f"Slow link: {title}",
                  beside(VERBS, "stream", flags, SLOW_WIRE), 1.05)
    one = Job(FIDFD, "stream", f"-s {16 * MIB} -w 1 -n 2", wire=SLOW_WIRE)
    yield Row("link-rails", "Slow link: two rails, 16 MiB",
              {FIDFD: one._replace(rails=2), "one rail": one}, 0.55)
    for kind, incumbent in ("msg", VERBS), ("rdm", RXM):
        yield Row(f"tail-{kind}",
                  f"Slow link: {kind.upper()} 99th percentile",
                  beside(incumbent, "mixed", "-n 100", SLOW_WIRE), 1.00, "p99")


# A wire adds routing rules, which would cost the other rows instructions.
ROWS = [*messages(), *waiting(), *progress(), *remote_memory(),
        *pinned_regions(), *scale(), *growth(), *sweep(), *one_node(),
        *crossings(), *full_link()]
