# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Running one job, and checking which way its traffic went."""

import contextlib
import glob
import json
import os
import shlex
import signal
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence

from rows import (COSTED_TESTS, DELAY_NS, FIDFD, LONG_WIRE, MPI_TESTS, TCP,
                  VADER, Job, Json)

IN_GUEST = os.environ.get("FIDFD_TEST_GUEST") == "1"
CGROUPS = "/sys/fs/cgroup"
# The client's and the server's ends of the rig's wires: an address, and rails.
WIRE_ENDS = (("203.0.113.129", "wire_a,wire_c"),
             ("203.0.113.130", "wire_b,wire_d"))
LARGEST_PACKET = 4096
# An instruction-counted clock races ahead while the guest waits for a file.
TIMEOUT = 36000 if IN_GUEST else 600

# At its default, ofi_rxm asks for a CQ that Soft-RoCE cannot make.
ENVIRONMENT = ["env", "FI_UNIVERSE_SIZE=16"] + [
    f"{name}={value}" for name, value in os.environ.items()
    if name.startswith("FI_") or name.endswith("_NO_BACKTRACE")]

# libfabric reads /proc/kallsyms twice as it starts, looking for GPU support.
# Under emulation that takes longer than most measurements.
QUICK_START = ["unshare", "--mount", "sh", "-c",
               'mount --bind /dev/null /proc/kallsyms && exec "$@"', "sh"]


class Failure(Exception):
    pass


@contextlib.contextmanager
def started(command: list[str]) -> Iterator[subprocess.Popen[str]]:
    """A child that takes its own children along if it has to be stopped."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE,
                          start_new_session=True) as child:
        try:
            yield child
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)


def finish(child: subprocess.Popen[str]) -> str:
    try:
        output = child.communicate(timeout=TIMEOUT)[0]
    except subprocess.TimeoutExpired:
        raise Failure("timed out") from None
    if child.returncode:
        raise Failure(f"exit status {child.returncode}")
    return output


@contextlib.contextmanager
def memory_cgroup() -> Iterator[str]:
    path = f"{CGROUPS}/fidfd-bench.{os.getpid()}"
    with open(f"{CGROUPS}/cgroup.subtree_control", "w") as control:
        control.write("+memory")
    os.mkdir(path)
    try:
        yield path
    finally:
        os.rmdir(path)


def lay_wires(job: Job) -> None:
    for which, device in (([], "wire_a"), (["-2"], "wire_c"))[:job.rails]:
        commands = [["set", *job.wire.split()]]
        if not os.path.exists(f"/sys/class/net/{device}"):
            commands.insert(0, ["add"])
        for command in commands:
            with started(["wire", *which, *command]) as child:
                finish(child)


def count_crossings(job: Job, result: Json) -> None:
    """A round takes a whole number. Rounding drops the time of the CPU."""
    words = job.options.split()
    each = 2 if job.test == "pingpong" else int(words[words.index("-w") + 1])
    result["round_crossings"] = round(result["mean"] * each / DELAY_NS)
    result["crossings"] = result["round_crossings"] / each


def packets_sent() -> int | None:
    """By all Soft-RoCE devices; None if there is none."""
    paths = glob.glob("/sys/class/infiniband/*/ports/1/hw_counters/sent_pkts")
    total = 0
    for path in paths:
        with open(path) as counter:
            total += int(counter.read())
    return total if paths else None


def environment(job: Job) -> list[str]:
    """The job chooses fidfd's transport, whatever the caller has set."""
    # Open MPI asks for FI_REMOTE_COMM, which takes a device.
    alone = (job.local and job.test in MPI_TESTS and
             not glob.glob("/sys/class/infiniband/*"))
    return [*ENVIRONMENT, *job.environment, f"FI_FIDFD_LOCAL={job.local:d}",
            f"FI_FIDFD_ONE_NODE={alone:d}"]


def has_costs(job: Job) -> bool:
    """Not under -c, whose barriers would count, or -l, which is slow."""
    return (job.provider == FIDFD and job.test in COSTED_TESTS and
            not job.local and not job.wire and
            not {"-c", "-l"} & {*job.options.split()})


def check_transport(job: Job, result: Json) -> None:
    payload, packets = result["bytes"], result.get("packets")
    if not job.local:
        if result.get("fidfd_local_bytes"):
            raise Failure("the local transport carried data")
        if packets is not None and packets * LARGEST_PACKET < payload:
            raise Failure("the device did not carry all the data")
    elif packets or result["fidfd_device_bytes"]:
        raise Failure("the device carried data")
    elif job.provider == FIDFD and result["fidfd_local_bytes"] < payload:
        raise Failure("the local transport did not carry all the data")


def check_route(job: Job, result: Json) -> None:
    posted, carried = result["operations"], result["fidfd_operations"]
    if result.get("provider", job.provider) != job.provider:
        raise Failure(f"libfabric chose {result['provider']}")
    if carried < posted if job.provider == FIDFD else carried:
        raise Failure(f"fidfd carried {carried} of {posted} operations")
    if job.test in ("peers", "empty"):
        channels = result["fidfd_channels"]
        if channels < int(job.options.split()[-1]):
            raise Failure(f"only {channels} peers stayed connected")


class Runner:
    def __init__(self, args: Namespace) -> None:
        self.args = args
        self.results: dict[Job, list[Json]] = {}

    def options(self, job: Job) -> list[str]:
        words = job.options.split()
        if "-n" in words:
            at = words.index("-n") + 1
            words[at] = str(int(words[at]) * self.args.scale)
        return words

    def bench(self, job: Job, address: str) -> list[str]:
        return ["fidfd-bench", "-a", address, "-p", job.provider,
                *self.options(job), job.test]

    def mpirun(self, job: Job) -> list[str]:
        if job.provider == VADER:
            settings, exports = {"pml": "ob1", "btl": "vader,self"}, []
        else:
            settings = {"pml": "cm", "mtl": "ofi", "btl": "self",
                        "mtl_ofi_provider_include": job.provider}
            exports = ["-x", f"FI_PROVIDER={job.provider.split(';')[0]}"]
        settings |= {"osc": "pt2pt", "mpi_yield_when_idle": "1"}
        return ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe",
                "-n", "2", *exports,
                *(word for pair in settings.items()
                  for word in ("--mca", *pair)),
                f"fidfd-{job.test}", *self.options(job)]

    def at_wire_end(self, job: Job, end: int) -> list[str]:
        address, rails = WIRE_ENDS[end]
        return [f"FI_FIDFD_RAILS={rails if job.rails > 1 else ''}",
                *self.bench(job, address)]

    def execute(self, job: Job, wrapper: Sequence[str]) -> Json:
        args, server = self.args, None
        with contextlib.ExitStack() as stack:
            if job.test in MPI_TESTS:
                command = self.mpirun(job)
            elif job.wire:
                lay_wires(job)
                server = stack.enter_context(started(
                    [*QUICK_START, *environment(job),
                     *self.at_wire_end(job, 1), "-L"]))
                command = [*self.at_wire_end(job, 0), "-S", WIRE_ENDS[1][0]]
            else:
                command = self.bench(job, args.address)
            if has_costs(job) and not args.peer:
                command.append("-k")
            if job.test in ("peers", "addresses"):
                command += ["-g", stack.enter_context(memory_cgroup())]
            if args.peer:
                remote = [*environment(job), *self.bench(job, args.peer), "-L"]
                server = stack.enter_context(
                    started([*shlex.split(args.rsh), shlex.join(remote)]))
                command += ["-S", args.peer]
            if IN_GUEST:
                wrapper = [*wrapper, *QUICK_START]
            command = [*wrapper, *environment(job), *command]
            output = finish(stack.enter_context(started(command)))
            if server:
                finish(server)
        return dict(json.loads(output))

    def measure(self, job: Job, wrapper: Sequence[str] = ()) -> Json:
        before = packets_sent()
        try:
            result = self.execute(job, wrapper)
        except (OSError, ValueError) as error:
            raise Failure(error) from None
        finally:
            # What the kernel does after an exit must not fall in the next job.
            time.sleep(1)

        check_route(job, result)
        if before is not None and job.provider != TCP and not self.args.peer:
            result["packets"] = (packets_sent() or 0) - before
        check_transport(job, result)
        if job.wire == LONG_WIRE:
            count_crossings(job, result)
        return result

    def result(self, job: Job, run: int = 0) -> Json:
        """Rows that have a job in common share its runs."""
        results = self.results.setdefault(job, [])
        while len(results) <= run:
            results.append(self.measure(job))
        return results[run]
