# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The fidfd command, fdinfo and tracepoints, against objects in known states.

Each test runs in a process of its own. "-t NAME" picks one.
"""
import errno
import json
import os
import re
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import traceback
from typing import Any, Callable

import uapi
from uapi import READ, RECV, SEND, WRITE, Endpoint, Node, call, object_id

NOBODY = 65534
TRACING = "/sys/kernel/tracing"
TESTS: list[Callable[[], None]] = []


def test(function: Callable[[], None]) -> Callable[[], None]:
    TESTS.append(function)
    return function


def run(*words: object, user: int | None = None) -> tuple[int, bytes, bytes]:
    done = subprocess.run(["fidfd", *map(str, words)], capture_output=True,
                          user=user, timeout=4 * uapi.PATIENCE)
    return done.returncode, done.stdout, done.stderr


def text(*words: object, user: int | None = None) -> str:
    status, out, err = run(*words, user=user)
    assert status == 0 and not err, (status, err)
    return out.decode()


def parsed(*words: object, user: int | None = None) -> Any:
    return json.loads(text("-j", *words, user=user))


def mine(section: str) -> Any:
    return parsed("show", section, "-p", os.getpid())[section]


def why() -> str:
    return text("why", os.getpid())


def expect(record: dict[str, Any], **wanted: object) -> None:
    seen = {key: record.get(key) for key in wanted}
    assert seen == wanted, f"{seen} is not {wanted}"


def matches(output: str, *patterns: str) -> None:
    for pattern in patterns:
        assert re.search(pattern, output, re.M), f"{pattern} in:\n{output}"


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + uapi.PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def pair(entries: int = 64) -> tuple[Node, Endpoint, Endpoint]:
    node = Node()
    return node, Endpoint(node), Endpoint(node, entries)


def prometheus() -> dict[str, tuple[str, float]]:
    """This process's labels and value for each metric."""
    value = r'"(?:[^"\\\n]|\\["\\n])*"'
    found = {}
    for line in text("stat", "-m", "-p", os.getpid()).split("\n")[:-1]:
        if re.fullmatch(r"# (HELP \w+ .+|TYPE \w+ (counter|gauge))", line):
            continue
        sample = re.fullmatch(
            rf"(\w+)\{{(\w+={value}(?:,\w+={value})*)\}} ([\d.]+)", line)
        assert sample and sample[1] not in found, line
        found[sample[1]] = sample[2], float(sample[3])
    return found


@test
def statistics_equal_known_traffic() -> None:
    node, a, b = pair()
    sizes = [0, 1, 64, 5000, 300000]
    for size in sizes:
        b.post(RECV, size)
        a.post(SEND, size, b.index)
        a.reap()
        b.reap()
    a.post(SEND, 9, b.index)
    eventually(lambda: uapi.fdinfo(b.fd)["held"] == "1")
    b.post(RECV, 4)
    b.reap(error=errno.EMSGSIZE)
    a.post(WRITE, 100, b.index)
    a.post(READ, 20, b.index)
    a.reap(3)

    sender = dict(sent=6, sent_bytes=sum(sizes) + 9, rma=2, rma_bytes=120)
    receiver = dict(received=6, received_bytes=sum(sizes) + 4, rma_served=2,
                    unexpected=1, failed=1)
    first, second = mine("endpoints")
    expect(first, id=a.id, local=a.name, type="rdm", state="ready",
           **sender, **dict.fromkeys(receiver, 0))
    expect(second, id=b.id, **receiver, **dict.fromkeys(sender, 0))
    expect(uapi.fdinfo(a.fd), sent="6", rma="2", local=a.name)

    # A process's sums take in all of its domains, and closed endpoints.
    Node()
    os.close(a.fd)
    os.close(b.fd)
    eventually(lambda: not mine("endpoints"))
    (owner,) = parsed("stat", "-p", os.getpid())
    expect(owner, pid=os.getpid(), **sender, **receiver)
    assert owner["zero_copy_bytes"] >= sizes[-1]
    assert owner["copied_bytes"] >= 2 * sum(sizes[:3])
    for key in "interrupts", "work_requests", "registrations":
        assert 0 < first[key] + second[key] <= owner[key], key
    # The endpoints' calls outlast them, and those on the domains add to them.
    assert owner["system_calls"] == sum(
        each["system_calls"]
        for each in [first, second] + mine("domains") + mine("queues"))
    assert 0 < owner["worker_ns"] < time.monotonic_ns()
    assert owner["pinned_bytes"] == int(
        uapi.fdinfo(node.domain)["pinned-bytes"])
    metrics = prometheus()
    for name, value in (sender | receiver).items():
        assert metrics[f"fidfd_{name}_total"][1] == value, name
    matches(text("stat"), rf"^ *{os.getpid()} +root +\w+ +6 +297\.9K +6 ")


@test
def top_shows_rates_and_not_sums() -> None:
    _, a, b = pair()
    a.post(SEND, 100, b.index)
    a.reap()
    top = subprocess.Popen(
        ["fidfd", "top", "-j", "-i", "0.5", "-p", str(os.getpid())],
        stdout=subprocess.PIPE)
    assert top.stdout
    expect(json.loads(top.stdout.readline())[0], sent_per_s=0)
    a.post(SEND, 1000, b.index, count=50)
    while not (row := json.loads(top.stdout.readline())[0])["sent_per_s"]:
        pass
    top.kill()
    assert row["sent_per_s"] <= 100, row
    assert abs(row["sent_bytes_per_s"] / 1000 - row["sent_per_s"]) < 0.1, row
    matches(text("top", "-n", 1, "-i", 0.01), rf"^ *{os.getpid()} .* [\d.]+% ")


@test
def why_sets_receives_beside_messages() -> None:
    _, a, b = pair()
    matches(why(), "waits for nothing")
    start = time.monotonic()
    b.post(RECV, 8, a.index, tag=0x50, ignore=0xf)
    b.post(RECV, 16)
    a.post(SEND, 70000, b.index, tag=0x71)
    eventually(lambda: uapi.fdinfo(b.fd)["held"] == "1")
    time.sleep(0.2)

    answer = parsed("why", os.getpid())
    (ep,) = (each for each in answer["objects"] if each["id"] == b.id)
    expect(ep["receive"][0], tag=f"{0x50:#018x}", ignore=f"{0xf:#018x}",
           peer=a.name, size=8)
    expect(ep["receive"][1], tag=None, peer=None, size=16)
    expect(ep["message"][0], tag=f"{0x71:#018x}", peer=a.name, size=70000)
    oldest = 1000 * (time.monotonic() - start) + 20
    for entry in ep["receive"] + ep["message"]:
        assert 180 <= entry["age_ms"] <= oldest, entry
    expect(answer["peers"][0]["transmit"], stage="at-peer", size=70000)
    matches(why(), rf"posted +0x0+50 +0x0+f +{a.name} +8 ",
            rf"arrived +0x0+71 +- +{a.name} +70000 ", "in tag bits 0x20[.]",
            "send, of 70000 bytes with tag 0x0+71.*for the peer to take it")


@test
def why_names_counters_and_their_thresholds() -> None:
    node = Node()
    cntr = call(node.domain, uapi.CNTR_CREATE)
    uapi.run("cntr_update", cntr, uapi.CNTR_ADD, 3, -1, 0)
    uapi.run("cntr_update", cntr, uapi.CNTR_THRESHOLD, 7, -1, 0)
    uapi.run("cntr_update", cntr, uapi.CNTR_ADD, 1, cntr, 12)
    uapi.run("cntr_update", cntr, uapi.CNTR_ADD, 1, cntr, 11)
    sleeper = threading.Thread(
        target=uapi.run, args=("wait", cntr, 9), daemon=True)
    sleeper.start()
    eventually(lambda: uapi.fdinfo(cntr)["waiters"] == "1")
    matches(why(), f"counter {object_id(cntr)} is at 3,", "readable at 7",
            f"Thread {sleeper.native_id} sleeps until it reaches 9",
            "operations: 2, the first at 11")


@test
def why_names_a_peer_without_credit() -> None:
    _, a, b = pair()
    uapi.run("max_unexpected", b.fd, 1024)
    a.post(SEND, 0, b.index)
    a.reap()
    sent = 1
    # New credit comes until one peer has seven eighths of the pool.
    while sent < 896:
        eventually(lambda: mine("peers")[0]["credits"] > 0)
        sent += a.post(SEND, 0, b.index, flags=uapi.INJECT,
                       count=mine("peers")[0]["credits"])
    eventually(lambda: uapi.fdinfo(b.fd)["held"] == str(sent))
    b.post(RECV, 0, tag=1, count=40)
    expect(mine("peers")[0], peer=b.name, state="no-credit", credits=0)
    matches(why(), f"Peer {b.name} gives no credit", "only one is tagged",
            f"oldest of 40 posted and {sent} arrived",
            "FI_FIDFD_MAX_UNEXPECTED")


@test
def why_names_an_unreachable_peer() -> None:
    node = Node()
    ep = Endpoint(node)
    nobody = node.insert(9)

    def retrying() -> bool:
        ep.post(SEND, 1, nobody)
        return f"Peer {uapi.ADDRESS}:9 is unreachable" in why()

    eventually(retrying)
    ep.reap(error=errno.ECONNREFUSED)
    matches(why(), rf"connection to {uapi.ADDRESS}:9 failed .* refused")


@test
def every_fd_is_shown_and_has_fdinfo() -> None:
    node, a, b = pair(entries=4)
    b.post(RECV, 0, count=6)
    a.post(SEND, 0, b.index, count=6)
    eq = uapi.run("eq", node.fabric, 5)
    pep = uapi.run("listener", node.fabric, eq, uapi.ADDRESS, 7469)
    epoll = select.epoll()
    epoll.register(eq)
    fds = dict(fabric=node.fabric, domain=node.domain, eq=eq, cq=b.cq,
               listener=pep, endpoint=a.fd,
               counter=call(node.domain, uapi.CNTR_CREATE),
               waitset=call(node.fabric, uapi.WAITSET_CREATE),
               pollset=call(node.domain, uapi.POLLSET_CREATE))
    eventually(lambda: uapi.fdinfo(b.cq)["backlog"] == "2")

    shown = parsed("show", "-p", os.getpid())
    by_id = {each["id"]: each for section in
             ("fabrics", "domains", "endpoints", "queues")
             for each in shown[section]}
    for kind, fd in fds.items():
        expect(by_id[object_id(fd)], kind=kind, pid=os.getpid(), uid=0)
        assert len(uapi.fdinfo(fd)) > 2, kind
    expect(by_id[object_id(b.cq)], entries=4, pending=4, backlog=2, polled=0)
    expect(by_id[object_id(eq)], entries=5, polled=1)
    expect(by_id[object_id(pep)], state="listening",
           local=f"{uapi.ADDRESS}:7469")
    expect(shown["avs"][0], addresses=2)

    device = by_id[a.id]["device"]
    assert device in [each["name"] for each in shown["devices"]]
    queues = parsed("show", "queues", "-d", device, "-p", os.getpid())
    assert {each["kind"] for each in queues["queues"]} == {
        "cq", "counter", "pollset"}
    for table in text("show", "-p", os.getpid()).split("\n\n")[1:]:
        heading, *rows = table.splitlines()
        assert all(row[heading.index("USER  "):].startswith("root")
                   for row in rows), table
    matches(why(), "It is full, and 2 more wait")


@test
def dumps_are_exact_while_objects_come_and_go() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (12000, 12000))
    node = Node()
    fds = [call(node.domain, uapi.POLLSET_CREATE) for _ in range(10500)]
    handles = [node.av] + [node.new_av() for _ in range(1000)]
    fleeting = fds[::21]
    gone = {object_id(fd) for fd in fleeting}

    dump = subprocess.Popen(
        ["fidfd", "-j", "show", "-p", str(os.getpid())],
        stdout=subprocess.PIPE)
    assert dump.stdout
    output = select.poll()
    output.register(dump.stdout)
    while not output.poll(0):
        os.close(fleeting.pop(len(fleeting) // 2))
        fleeting.append(call(node.fabric, uapi.WAITSET_CREATE))
    shown = json.load(dump.stdout)
    ids = [each["id"] for each in shown["queues"]]
    assert len(set(ids)) == len(ids)
    assert 10000 == sum(each["kind"] == "pollset" and each["id"] not in gone
                        for each in shown["queues"])
    assert [each["handle"] for each in shown["avs"]] == handles


def netlink(sock: socket.socket, family: int, command: int, flags: int,
            attr: int, value: bytes) -> tuple[int, list[dict[int, bytes]]]:
    """Gives the errno and the records. A small buffer keeps batches small."""
    sock.send(struct.pack("=IHH8xBB2xHH", 24 + len(value), family, flags,
                          command, 1, 4 + len(value), attr) + value)
    records: list[dict[int, bytes]] = []
    while True:
        batch = sock.recv(4096)
        while batch:
            length, kind, error = struct.unpack_from("=IH10xi", batch)
            if kind != family:
                return -error, records
            records.append({})
            attrs, batch = batch[20:length], batch[length:]
            while attrs:
                length, kind = struct.unpack_from("=HH", attrs)
                records[-1][kind] = attrs[4:length]
                attrs = attrs[(length + 3) & ~3:]


@test
def netlink_resumes_among_peers_and_refuses_bad_requests() -> None:
    ack, dump, parts, subscribe, attr_id, attr_pid = 5, 0x301, 3, 4, 4, 5
    node = Node()
    hub, *spokes = (Endpoint(node) for _ in range(25))
    for spoke in spokes:
        hub.post(SEND, 0, spoke.index)
    hub.reap(len(spokes))
    sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 16)
    reply = netlink(sock, 16, 3, ack, 2, b"fidfd\0\0\0")[1][0]
    family = struct.unpack("=H", reply[1])[0]
    pid = struct.pack("=Q", os.getpid())

    error, records = netlink(sock, family, parts, dump, attr_pid, pid)
    peers = [tuple(each.values()) for each in records
             if each[attr_id] == struct.pack("=Q", hub.id)]
    assert not error and len(set(peers)) == len(peers) == len(spokes)
    for command, flags, attr, value, error in (
        (parts, dump, attr_pid, bytes(8), errno.ERANGE),
        (parts, dump, attr_pid, b"\xff" * 8, errno.ERANGE),
        (parts, dump, attr_pid, pid[:4], errno.EINVAL),
        (parts, dump, 999, pid, errno.EINVAL),
        (parts, ack, attr_pid, pid, errno.EOPNOTSUPP),
        (99, ack, attr_pid, pid, errno.EOPNOTSUPP),
        (subscribe, ack, attr_pid, pid, 0),
        (subscribe, ack, attr_pid, pid, errno.EEXIST),
    ):
        answer = netlink(sock, family, command, flags, attr, value)
        assert answer == (error, []), (command, attr, value, answer)


@test
def users_see_their_own_objects_in_their_namespace() -> None:
    roots = object_id(Node().domain)
    os.seteuid(NOBODY)
    theirs = Node()
    os.seteuid(0)
    ids = [roots, object_id(theirs.domain)]
    assert [each["id"] for each in mine("domains")] == ids
    shown = parsed("show", user=NOBODY)
    del shown["devices"]
    assert {each["uid"] for section in shown.values()
            for each in section} == {NOBODY}
    assert ids[1] in [each["id"] for each in shown["domains"]]
    assert not parsed("show", "domains", "-p", os.getppid())["domains"]
    assert json.loads(subprocess.check_output(
        ["unshare", "-n", "fidfd", "-j", "stat"])) == []


@test
def names_stay_text() -> None:
    name = b'"\\\n\x1b[2J\xff\xc3\xa9%n}'
    with open("/proc/self/comm", "wb") as comm:
        comm.write(name)
    Node(av_name=name + b"\xed\xa0\x80\xc2\x9b\xc3")
    (av,) = mine("avs")
    expect(av, command='"\\\n\x1b[2J\\xffé%n}')
    assert av["name"] == av["command"] + "\\xed\\xa0\\x80\x9b\\xc3"
    assert (r'command="\"\\\n\\x1b[2J\\xffé%n}"'
            in prometheus()["fidfd_sent_total"][0])
    for output in text("show"), text("stat"), why():
        assert r'"\x5c\x0a\x1b[2J\xff\xc3\xa9%n}' in output
        assert re.fullmatch(r"[ -~\n]*", output)


def monitor(*words: str, user: int | None = None) -> subprocess.Popen[str]:
    process = subprocess.Popen(["fidfd", "monitor", *words], user=user,
                               text=True, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE)
    assert process.stderr and "waiting" in process.stderr.readline()
    return process


@test
def monitor_reports_events_to_those_who_may_see_them() -> None:
    node, a, b = pair()
    only_us = "-p", str(os.getpid())
    records = monitor("-j", "-n", "4", *only_us)
    lines = monitor("-n", "3", *only_us)
    other = monitor(user=NOBODY)
    b.post(RECV, 1)
    a.post(SEND, 2, b.index)
    b.reap(error=errno.EMSGSIZE)
    call(a.fd, uapi.CLOSE)

    events = [json.loads(line) for line in
              records.communicate(timeout=uapi.PATIENCE)[0].splitlines()]
    seen = {(each["id"], each["event"]): each for each in events}
    expect(seen[a.id, "connected"], peer=b.name, pid=os.getpid())
    expect(seen[b.id, "connected"], peer=a.name)
    expect(seen[b.id, "op-failed"], opcode="recv", errno=errno.EMSGSIZE)
    expect(events[3], event="disconnected", error=None)
    assert abs(events[0]["time_ns"] / 1e9 - time.time()) < 2 * uapi.PATIENCE
    matches(lines.communicate(timeout=uapi.PATIENCE)[0],
            rf"^[\d:.]+ pid {os.getpid()} .* op-failed recv: Message too long")
    other.terminate()
    assert other.communicate()[0] == ""


def row_of(table: str, first: object) -> dict[str, str]:
    """The first row that begins with that cell, by its headings."""
    heading, *rows = (line.split() for line in table.splitlines())
    return next(dict(zip(heading, row)) for row in rows
                if row[0] == str(first))


@test
def each_connection_names_its_transport() -> None:
    node = Node(local=True)
    a, near, far = Endpoint(node), Endpoint(node), Endpoint(Node())
    only_us = "-p", str(os.getpid())
    records = monitor("-j", "-n", "4", *only_us)
    lines = monitor("-n", "4", *only_us)
    for peer, size in (near, 1000), (far, 3000):
        peer.post(RECV, size)
        a.post(SEND, size, node.insert(peer.port))
        a.reap()
        peer.reap()

    wanted = {(a.id, near.name): "local", (near.id, a.name): "local",
              (a.id, far.name): "rc", (far.id, a.name): "rc"}
    events = records.communicate(timeout=uapi.PATIENCE)[0].splitlines()
    for shown in mine("peers"), map(json.loads, events):
        assert wanted == {(each["id"], each["peer"]): each["transport"]
                          for each in shown}
    matches(lines.communicate(timeout=uapi.PATIENCE)[0],
            rf" connected {near.name} \(via local\)$",
            rf" connected {far.name} \(via rc\)$")
    table = text("show", "peers", *only_us)
    expect(row_of(table, near.id), TRANSPORT="local")
    expect(row_of(table, far.id), TRANSPORT="rc")

    # Headers count too, so each sum is a little more than its payload.
    endpoints = mine("endpoints")
    for key, size in ("local_bytes", 1000), ("device_bytes", 3000):
        heading = key.upper().replace("_", "-")
        assert size <= endpoints[0][key] < size + 1000, endpoints[0]
        # A confirmation may still come between the two listings.
        eventually(lambda: parsed("stat", *only_us)[0][key] ==
                   sum(each[key] for each in mine("endpoints")))
        assert prometheus()[f"fidfd_{key}_total"][1] >= size
        for row in (row_of(text("stat", *only_us), os.getpid()),
                    row_of(text("show", "endpoints", *only_us), a.id)):
            assert size <= int(row[heading]) < size + 1000, row

    for peer in near, far:
        a.post(SEND, 70000, node.insert(peer.port))
    matches(why(), rf"Peer {near.name} is connected \(via local\)",
            rf"Peer {far.name} is connected \(via rc\)")


@test
def a_domain_without_a_device_is_called_local() -> None:
    node, other = Node(address="127.0.0.1", local=True), Node()
    a, b = Endpoint(node), Endpoint(node)
    only_us = "-p", str(os.getpid())
    b.post(RECV, 100, count=2)
    a.post(SEND, 100, b.index)
    a.reap()
    b.reap()

    alone, on_device = mine("domains")
    expect(alone, id=object_id(node.domain), device=None)
    rows = {each["device"]: each for each in parsed("stat", *only_us)}
    expect(rows.pop("local"), sent=1, received=1, device_bytes=0)
    expect(rows.pop(on_device["device"]), sent=0, local_bytes=0)
    assert not rows
    matches(text("stat", *only_us), r" root +local +1 +100 ")
    matches(text("stat", "-m", *only_us), r'^fidfd_sent_total.*"local"} 1$')
    expect(row_of(text("show", "domains"), alone["id"]), DEVICE="local")
    expect(row_of(text("show", "endpoints"), a.id), DEVICE="local")
    for device, owner in ("local", node), (on_device["device"], other):
        shown = parsed("show", "domains", "-d", device, *only_us)["domains"]
        assert [each["id"] for each in shown] == [object_id(owner.domain)]

    a.post(SEND, 1, node.insert(9, "203.0.113.99"))
    a.reap(error=errno.ENETUNREACH)
    matches(why(), f"at {b.name} with no device$", "reaches other nodes")


@test
def monitors_are_limited_for_each_user() -> None:
    running = [monitor(user=NOBODY) for _ in range(16)]
    status, _, err = run("monitor", user=NOBODY)
    assert status == 1 and b"too many" in err
    monitor()
    running[0].kill()
    running[0].wait()
    monitor(user=NOBODY)


@test
def tracepoints_follow_a_message() -> None:
    instance = f"{TRACING}/instances/fidfd-{os.getpid()}"
    os.mkdir(instance)
    try:
        with open(f"{instance}/events/fidfd/enable", "w") as enable:
            enable.write("1")
        _, a, b = pair()
        epoll = select.epoll()
        epoll.register(b.cq)
        a.post(SEND, 33, b.index, tag=0xab)
        eventually(lambda: uapi.fdinfo(b.fd)["held"] == "1")
        b.post(RECV, 40, tag=0xab)
        b.reap()
        a.reap()
        with open(f"{instance}/trace") as trace:
            output = trace.read()
    finally:
        os.rmdir(instance)
    message = rf"size=33 tag=0xab source=\[::ffff:{a.name.replace(':', '.:')}"
    matches(output,
            f"fidfd_post: ep={a.id} op=send context=0xc0de len=33 tag=0xab",
            f"fidfd_connection: ep={a.id} connected",
            f"fidfd_unexpected: ep={b.id} context=0x0 {message}",
            f"fidfd_match: ep={b.id} context=0xc0de {message}",
            f"fidfd_complete: ep={b.id} context=0xc0de len=33 .* error=0",
            f"fidfd_wake: queue={object_id(b.cq)} events=0x41")
    # Nobody waits for the sender's CQ, so its completion wakes nobody.
    assert f"fidfd_complete: ep={a.id} " in output
    assert f"fidfd_wake: queue={object_id(a.cq)} " not in output


@test
def bad_input_gives_one_line() -> None:
    for words, cause in {
        "": "no command", "shw": "unknown command", "show -x": "option -x",
        "show --bogus": "--bogus", "show -p": "needs a value",
        "show things": "no section", "stat extra": "unexpected",
        "stat -j -m": "one of", "stat -n 1": "takes no --count",
        "top -i nan": "interval", "why": "needs a pid", "why 1x": "number",
        "why 4294967297": "number", "why a\nb": "a\\x0ab",
        "why 2147483647": "no process", "stat -d none0": "none0",
        f"why {os.getpid()}": "no fidfd object", "doctor -l ::1": "either",
    }.items():
        status, out, err = run(*filter(None, words.split(" ")))
        assert status and not out and err.count(b"\n") == 1, (words, err)
        assert cause in err.decode(), (words, err)
    Node()
    status, _, err = run("why", os.getpid(), user=NOBODY)
    assert status == 1 and b"only root" in err
    with open("/dev/full", "w") as full:
        assert subprocess.call(["fidfd", "show"], stdout=full, stderr=full)


@test
def the_command_knows_every_attribute() -> None:
    with open("uapi/linux/fidfd_netlink.h") as header:
        defined = set(re.findall(r"^\tFIDFD_A_(\w+),", header.read(), re.M))
    with open("tools/fidfd/record.c") as source:
        known = set(re.findall(r"(?:FIELD|WORDS)\(([A-Z_]+),", source.read()))
    assert defined - known == {"UNSPEC", "PAD", "LISTS"}, defined - known


@test
def manual_and_completion_know_every_word_of_the_help() -> None:
    usage = text("--help")
    commands = re.findall(r"^  ([a-z]+) ", usage, re.M)
    options = re.findall(r"--[a-z]+", usage)
    with open("Documentation/man/fidfd.8") as page:
        manual = page.read().replace("\\-", "-")
    assert all(word in manual for word in commands + options)

    script = """
        . tools/fidfd/completion.bash
        offer() {
            COMP_WORDS=(fidfd "$@") COMP_CWORD=$#
            _fidfd
            echo "${COMPREPLY[@]}"
        }
        offer ""
        offer -j show ""
        for command; do offer "$command" --; done"""
    offered = subprocess.check_output(["bash", "-c", script, "-", *commands],
                                      text=True).splitlines()
    assert offered[0].split() == commands
    assert offered[1].split() == list(parsed("show"))
    assert set(" ".join(offered[2:]).split()) == set(options)


def passes(function: Callable[[], None]) -> bool:
    child = os.fork()
    if not child:
        os.setpgid(0, 0)
        signal.alarm(6 * uapi.PATIENCE)
        try:
            function()
        except Exception:
            print(re.sub("(?m)^", "# ", traceback.format_exc()), flush=True)
            os._exit(1)
        os._exit(0)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    os.killpg(child, signal.SIGKILL)
    return os.waitpid(child, 0)[1] == 0


def main() -> int:
    picked = [each for each in TESTS if sys.argv[2:] in ([], [each.__name__])]
    print(f"1..{len(picked)}", flush=True)
    failed = 0
    for number, function in enumerate(picked, 1):
        good = passes(function)
        failed |= not good
        print("ok" if good else "not ok", number, function.__name__,
              flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
