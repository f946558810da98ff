# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Just enough of <linux/fidfd.h> to put objects into a known state."""
import ctypes
import fcntl
import os
import select
import socket
import struct

PATIENCE = 30 + 5 * int(os.environ["FIDFD_TEST_SLOW"])
ADDRESS = os.environ["FIDFD_TEST_ADDR"]

CLOSE, DEVICE_FIND, DOMAIN_CREATE = 0x00, 0x02, 0x03
WAIT, EQ_CREATE, CQ_CREATE, CNTR_CREATE = 0x10, 0x12, 0x15, 0x17
CNTR_UPDATE, WAITSET_CREATE, POLLSET_CREATE = 0x18, 0x1a, 0x1b
AV_CREATE, AV_INSERT, MR_CREATE = 0x20, 0x21, 0x28
EP_CREATE, PEP_CREATE, BIND, ENABLE = 0x30, 0x31, 0x32, 0x33
SETNAME, GETNAME, LISTEN, POST = 0x34, 0x35, 0x37, 0x3e
SETOPT, OPT_MAX_UNEXPECTED = 0x3c, 2

SEND, RECV, WRITE, READ = range(4)
TAGGED, INJECT = 0x1, 0xc
ANYONE = 2**64 - 1
REGION_KEY = 1

MEMORY = ctypes.create_string_buffer(1 << 20)


def ioctl(fd: int, number: int, layout: str = "I",
          *fields: int | bytes) -> tuple[int, bytes]:
    """The layout is what follows the struct's size."""
    size = struct.calcsize("=I" + layout)
    arg = bytearray(struct.pack("=I" + layout, size, *(fields or [0])))
    return fcntl.ioctl(fd, 0xfd00 | number, arg), bytes(arg)


def call(fd: int, number: int, layout: str = "I", *fields: int | bytes) -> int:
    return ioctl(fd, number, layout, *fields)[0]


def address(port: int = 0, ip: str = ADDRESS) -> bytes:
    return (socket.inet_pton(socket.AF_INET6, "::ffff:" + ip)
            + struct.pack("!H6x", port))


def fdinfo(fd: int) -> dict[str, str]:
    with open(f"/proc/self/fdinfo/{fd}") as lines:
        return dict(line.strip()[6:].split(":\t") for line in lines
                    if line.startswith("fidfd-"))


def object_id(fd: int) -> int:
    return int(fdinfo(fd)["id"])


class Node:
    def __init__(self, av_name: bytes = b"") -> None:
        self.fabric = os.open("/dev/fidfd", os.O_RDWR)
        found = ioctl(self.fabric, DEVICE_FIND, "I24s80x", 0, address())[1]
        self.domain = call(self.fabric, DOMAIN_CREATE, "4xII8x",
                           struct.unpack_from("=I", found, 32)[0], 64)
        self.av = self.new_av(av_name)
        call(self.domain, MR_CREATE, "IQ8xI4xQQ48x", 3, REGION_KEY, 1,
             ctypes.addressof(MEMORY), len(MEMORY))

    def new_av(self, name: bytes = b"") -> int:
        return call(self.domain, AV_CREATE, "12x64s", name)

    def insert(self, name: bytes) -> int:
        names, index = ctypes.create_string_buffer(name), ctypes.c_int64()
        call(self.domain, AV_INSERT, "II4xQQ", self.av, 1,
             ctypes.addressof(names), ctypes.addressof(index))
        return index.value


class Endpoint:
    """An RDM endpoint that honours directed receives and serves RMA."""

    def __init__(self, node: Node, entries: int = 64) -> None:
        self.cq = call(node.domain, CQ_CREATE, "4xI4x", entries)
        self.fd = call(node.domain, EP_CREATE, "IIi96x", 1, 0x19, -1)
        call(self.fd, BIND, "IiI", 3, self.cq, 0)
        call(self.fd, BIND, "IiI", 0, -1, node.av)
        call(self.fd, SETNAME, "4x24s", address())
        call(self.fd, ENABLE)
        name = ioctl(self.fd, GETNAME, "4x24s", b"")[1][8:]
        self.index = node.insert(name)
        self.name = f"{ADDRESS}:{int.from_bytes(name[16:18], 'big')}"
        self.id = object_id(self.fd)

    def post(self, opcode: int, size: int, peer: int = ANYONE,
             tag: int | None = None, ignore: int = 0, flags: int = 0,
             count: int = 1) -> int:
        extra = ctypes.create_string_buffer(
            struct.pack("=B23xQQQ200x", 1, 0, size, REGION_KEY))
        ops = ctypes.create_string_buffer(count * struct.pack(
            "=B3xI7Q", opcode, flags | (0 if tag is None else TAGGED), 0xc0de,
            ctypes.addressof(MEMORY), size, peer, tag or 0, ignore,
            ctypes.addressof(extra)))
        return call(self.fd, POST, "IQ", count, ctypes.addressof(ops))

    def reap(self, count: int = 1, error: int = 0) -> None:
        for _ in range(count):
            assert select.select([self.cq], [], [], PATIENCE)[0]
            seen = struct.unpack_from("=H", os.read(self.cq, 64), 12)[0]
            assert seen == error, os.strerror(seen)
