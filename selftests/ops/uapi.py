# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Puts the module's objects into a known state, through uapi.c."""
import ctypes
import os
import select

PATIENCE = 30 + 5 * int(os.environ["FIDFD_TEST_SLOW"])
ADDRESS = os.environ["FIDFD_TEST_ADDR"]
LIBRARY = ctypes.CDLL(
    os.environ["FIDFD_TEST_BUILD"] + "/selftests/ops/uapi.so")


def constants(*names: str) -> list[int]:
    return [ctypes.c_int.in_dll(LIBRARY, name).value for name in names]


SEND, RECV, WRITE, READ = constants("op_send", "op_recv", "op_write",
                                    "op_read")
TAGGED, INJECT = constants("flags_tagged", "flags_inject")
CNTR_ADD, CNTR_THRESHOLD = constants("cntr_add", "cntr_threshold")
CLOSE, CNTR_CREATE, WAITSET_CREATE, POLLSET_CREATE = constants(
    "ioctl_close", "ioctl_cntr", "ioctl_waitset", "ioctl_pollset")
ANYONE = -1


def run(name: str, *args: int | str | bytes) -> int:
    """Calls uapi_NAME() of uapi.c, and raises the errno that it returns."""
    function = LIBRARY["uapi_" + name]
    function.restype = ctypes.c_long
    result: int = function(*(
        ctypes.c_long(arg) if isinstance(arg, int) else os.fsencode(arg)
        for arg in args))
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return result


def call(fd: int, request: int) -> int:
    """An ioctl that takes no argument."""
    return run("plain", fd, request)


def fdinfo(fd: int) -> dict[str, str]:
    with open(f"/proc/self/fdinfo/{fd}") as lines:
        return dict(line.strip()[6:].split(":\t") for line in lines
                    if line.startswith("fidfd-"))


def object_id(fd: int) -> int:
    return int(fdinfo(fd)["id"])


class Node:
    def __init__(self, av_name: bytes = b"", address: str = ADDRESS,
                 local: bool = False) -> None:
        self.address = address
        self.fabric = run("fabric")
        self.domain = run("domain", self.fabric, address, local)
        self.av = self.new_av(av_name)
        run("region", self.domain)

    def new_av(self, name: bytes = b"") -> int:
        return run("av", self.domain, name)

    def insert(self, port: int, address: str = "") -> int:
        return run("insert", self.domain, self.av, address or self.address,
                   port)


class Endpoint:
    """An RDM endpoint that honours directed receives and serves RMA."""

    def __init__(self, node: Node, entries: int = 64) -> None:
        self.cq = run("cq", node.domain, entries)
        self.fd = run("endpoint", node.domain, self.cq, node.av, node.address)
        self.port = run("port", self.fd)
        self.index = node.insert(self.port)
        self.name = f"{node.address}:{self.port}"
        self.id = object_id(self.fd)

    def post(self, opcode: int, size: int, peer: int = ANYONE,
             tag: int | None = None, ignore: int = 0, flags: int = 0,
             count: int = 1) -> int:
        flags |= 0 if tag is None else TAGGED
        return run("post", self.fd, opcode, flags, size, peer, tag or 0,
                   ignore, count)

    def reap(self, count: int = 1, error: int = 0) -> None:
        for _ in range(count):
            assert select.select([self.cq], [], [], PATIENCE)[0]
            seen = run("reap", self.cq)
            assert seen == error, os.strerror(seen)
