"""What the benchmarks share: the baseline, two pinned cores, a timing client, and results."""

import contextlib
import operator
import os
import socket
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from extender.sandbox.api import until
from extender.sandbox.programs import install

GO = "Go baseline"

ALL_CORES = os.sched_getaffinity(0)
# Left to compete, the API server starves the scheduler and hides every difference.
FRONT, BACK = {max(ALL_CORES)}, ALL_CORES - {max(ALL_CORES)} or ALL_CORES


class Figure(NamedTuple):
    measure: str
    ours: float
    other: float
    unit: str
    against: str
    target: float | None
    """The least that `other / ours` should be."""

    @property
    def ratio(self):
        return self.other / self.ours


def pin(cores, *processes):
    for process in processes:
        for thread in psutil.Process(process.pid).threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)


@contextlib.contextmanager
def on_separate_cores(cluster):
    """etcd and the API server on one core; this process, and what it starts, on the other."""
    back = operator.itemgetter("etcd", "kube-apiserver")
    pin(BACK, *back(cluster.plane.running))
    os.sched_setaffinity(0, FRONT)
    try:
        yield
    finally:
        os.sched_setaffinity(0, ALL_CORES)
        pin(ALL_CORES, *back(cluster.plane.running))


def start_baseline(processes):
    """Build and start the Go extender that does nothing. Returns its port."""
    go, program = install("go-nocgo 1.26.*") / "go", processes.directory / "baseline"
    source = Path(__file__).parent / "baseline" / "main.go"
    subprocess.run(
        [go, "build", "-o", program, source], check=True, env=os.environ | {"CGO_ENABLED": "0"}
    )
    port = processes.free_port()
    processes.start("baseline", program, f"127.0.0.1:{port}")

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    until(is_listening, "the baseline")
    return port


class Caller:
    """One kept-alive connection that adds as little as it can to what it times."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = bytearray(16 * 2**20)
        self._view = memoryview(self._buffer)
        self._reply = slice(0)

    @staticmethod
    def request(body, verb="filter"):
        """With the headers that Go's client sends."""
        return (
            b"POST /%s HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: Go-http-client/1.1\r\n"
            b"Content-Length: %d\r\nContent-Type: application/json\r\nAccept-Encoding: gzip\r\n\r\n"
        ) % (verb.encode(), len(body)) + body

    def time(self, request):
        """Seconds from the first byte sent to the last received."""
        began = time.perf_counter()
        self._socket.sendall(request)
        size = self._receive(0)
        start = self._buffer.index(b"\r\n\r\n", 0, size) + 4
        head = self._buffer[:start].lower()
        if length := head.partition(b"content-length: ")[2].partition(b"\r")[0]:
            while size < start + int(length):
                size = self._receive(size)
        else:
            while not self._buffer.endswith(b"\r\n0\r\n\r\n", 0, size):
                size = self._receive(size)
        took = time.perf_counter() - began
        assert head.startswith(b"http/1.1 200"), self._buffer[:size]
        self._reply = slice(start, size)
        return took

    def count(self, text):
        """How often this is in the last reply."""
        return self._buffer[self._reply].count(text)

    def _receive(self, size):
        received = self._socket.recv_into(self._view[size:])
        assert received, "the connection was closed"
        return size + received


def medians(callers, requests, seconds=2.0):
    """In microseconds, for each caller. They take turns, so that noise falls on all alike."""
    samples = [[] for _ in callers]
    turn = (requests * 20)[: max(len(requests), 20)]
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for caller, times in zip(callers, samples, strict=True):
            times += [caller.time(request) for request in turn]
    return [statistics.median(times) * 1e6 for times in samples]


def tail(caller, request, goes_on):
    """The 99th percentile and the worst, in milliseconds, at up to 200 calls a second."""
    times, deadline = [], time.monotonic() + 300
    while not times or goes_on():
        assert time.monotonic() < deadline
        for _ in range(50):
            times.append(caller.time(request) * 1e3)
            time.sleep(0.005)
    return statistics.quantiles(times, n=100, method="inclusive")[98], max(times)
