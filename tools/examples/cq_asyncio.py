#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Consume a completion queue in asyncio, with no binding to libfabric.

The program starts cq_owner, which opens an endpoint, hands over the fd of its
CQ and then sends messages to itself. To Python that fd is like a socket: it is
readable while there are completions, and read() gives them.
"""

import argparse
import asyncio
import os
import socket
import struct
import sys
from typing import NamedTuple

# struct fidfd_cqe of <linux/fidfd.h>, with the fields not used here skipped.
CQE = struct.Struct("=Q4xH2xI4x8x8xQ16x")
BATCH = 64


class Completion(NamedTuple):
    context: int
    error: int
    length: int
    tag: int


async def readable(fd: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(fd, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(fd)


async def read_completions(cq: int) -> list[Completion]:
    """Wait for one completion or more. A CQ whose owner is gone is OSError."""
    while True:
        try:
            entries = os.read(cq, BATCH * CQE.size)
        except BlockingIOError:
            await readable(cq)
        else:
            return [Completion(*fields) for fields in CQE.iter_unpack(entries)]


async def receive_fd(link: socket.socket) -> int:
    await readable(link.fileno())
    _, fds, _, _ = socket.recv_fds(link, 1, 1)
    if not fds:
        raise OSError("cq_owner sent no fd")
    return fds[0]


async def consume(cq: int, count: int) -> None:
    os.set_blocking(cq, False)
    print("reading", os.readlink(f"/proc/self/fd/{cq}"))
    while count > 0:
        for entry in await read_completions(cq):
            if entry.error:
                raise OSError(entry.error, os.strerror(entry.error))
            print(f"tag {entry.tag}: {entry.length} bytes")
            count -= 1


async def run(address: str, count: int) -> int:
    ours, theirs = socket.socketpair()
    with theirs:
        owner = await asyncio.create_subprocess_exec(
            "cq_owner", address, str(count), stdin=theirs.fileno()
        )
    try:
        with ours:  # the owner keeps its endpoint until this is closed
            cq = await receive_fd(ours)
            try:
                await consume(cq, count)
            finally:
                os.close(cq)
    finally:
        await owner.wait()
    return 1 if owner.returncode else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address",
                        help="127.0.0.1, or an RDMA link's IP address")
    parser.add_argument("-n", "--count", type=int, default=10,
                        help="messages to send (default: %(default)s)")
    args = parser.parse_args()
    if args.count < 1:
        parser.error("the count must be at least 1")
    try:
        return asyncio.run(run(args.address, args.count))
    except OSError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
