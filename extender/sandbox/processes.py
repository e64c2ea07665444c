"""Child processes and loopback ports that cannot outlive their sandbox."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

Process = subprocess.Popen[bytes]


class Processes:
    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="tabu-sandbox-"))
        # The leader of the children's process group. Its input closes however we end, even by
        # SIGKILL, and it then takes the whole group with it.
        self._reaper = subprocess.Popen(
            ["sh", "-c", 'read _; rm -rf "$0"; kill -KILL 0', self.directory],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._children: list[Process] = []
        self._reservations: list[socket.socket] = []

    def start(
        self, name: str, *command: str | Path, env: Mapping[str, str] | None = None
    ) -> Process:
        with self.log(name).open("ab") as log:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env={**os.environ, **(env or {})},
                process_group=self._reaper.pid,
            )
        self._children.append(child)
        return child

    def log(self, name: str) -> Path:
        return self.directory / f"{name}.log"

    def free_port(self) -> int:
        """A port below the ephemeral range. Its UDP twin stays bound, to warn off others."""
        while True:
            port = random.SystemRandom().randrange(20000, 32000)
            reservation = socket.socket(type=socket.SOCK_DGRAM)
            try:
                reservation.bind(("127.0.0.1", port))
                socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                reservation.close()
                continue
            self._reservations.append(reservation)
            return port

    def close(self) -> None:
        for child in self._children:
            stop(child)
        self._reaper.communicate()
        for reservation in self._reservations:
            reservation.close()


def stop(process: Process, how: signal.Signals = signal.SIGKILL) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.send_signal(how)
    process.wait()
