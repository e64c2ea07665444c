"""What the benchmarks share: the baseline, two pinned cores, a timing client, and results."""

import contextlib
import copy
import functools
import gc
import math
import multiprocessing
import operator
import os
import socket
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import urllib3

from extender.sandbox.api import until
from extender.sandbox.programs import install
from extender.sandbox.service import sum_samples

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
    """The least that `other / ours` should be. Infinite if ours should be nothing."""
    note: str = ""

    @property
    def ratio(self):
        return self.other / self.ours if self.ours > 0 else math.inf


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


def await_rest(*processes, glance=0.2, timeout=600):
    """Until together they use under a fifth of a core."""
    watched = [psutil.Process(process.pid) for process in processes]

    def is_resting():
        before = sum(sum(process.cpu_times()[:2]) for process in watched)
        time.sleep(glance)
        used = sum(sum(process.cpu_times()[:2]) for process in watched) - before
        return used < glance / 5 and not any(map(_is_runnable, watched))

    until(is_resting, "the processes to rest", timeout)


def _is_runnable(process):
    """On a busy machine a process may have work and get no time for it."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return any(
            psutil.Process(t.id).status() == psutil.STATUS_RUNNING for t in process.threads()
        )
    return True


class Scheduler:
    """A kube-scheduler of its own, so that several can run side by side."""

    def __init__(self, cluster, configuration, name="default-scheduler", **env):
        plane = copy.copy(cluster.plane)
        plane.scheduler_port, plane.running = cluster.processes.free_port(), {}
        plane.start_scheduler(configuration | {"profiles": [{"schedulerName": name}]}, **env)
        self.process = plane.running["kube-scheduler"]
        self._url = f"https://127.0.0.1:{plane.scheduler_port}"
        self._pool = urllib3.PoolManager(ca_certs=plane.ca)

    def metrics(self, *names, **labels):
        text = self._pool.request("GET", f"{self._url}/metrics").data.decode()
        # It exports a family only once that has a sample.
        return [sum_samples(text, name, labels) if name in text else 0 for name in names]

    def collect_garbage(self):
        assert self._pool.request("GET", f"{self._url}/debug/pprof/heap?gc=1").status == 200


def baseline_wiring(cluster, extender):
    """The scheduler configuration that we ship, pointed at a new baseline process."""
    wiring = extender.wiring()
    wiring["extenders"][0]["urlPrefix"] = f"http://127.0.0.1:{start_baseline(cluster.processes)}"
    return wiring


@functools.cache
def _baseline():
    go, here = install("go-nocgo 1.26.*") / "go", Path(__file__).parent
    program = here.parent / "build" / "baseline"
    build = [go, "build", "-o", program, here / "baseline" / "main.go"]
    subprocess.run(build, check=True, env=os.environ | {"CGO_ENABLED": "0"})
    return program


def start_baseline(processes):
    """Start the Go extender that does nothing. Returns its port."""
    port = processes.free_port()
    processes.start("baseline", _baseline(), f"127.0.0.1:{port}")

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


def longest_stall(port, request, action):
    """In milliseconds: the slowest of small calls, one each millisecond, while `action` runs.

    They come from another process, since the action would hold up this one.
    """
    context = multiprocessing.get_context("fork")
    calling, done, worst = context.Event(), context.Event(), context.Value("d")

    def call():
        gc.disable()
        caller = Caller(port)
        caller.time(request)
        calling.set()
        while not done.wait(0.001):
            worst.value = max(worst.value, caller.time(request))

    process = context.Process(target=call, daemon=True)
    process.start()
    assert calling.wait(60)
    action()
    done.set()
    process.join()
    assert process.exitcode == 0
    return worst.value * 1e3
