"""The sandbox leaves nothing behind, however its owner ends."""

import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from extender.sandbox.api import until
from extender.sandbox.service import COMMAND


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_an_interrupted_demo_leaves_no_process_and_no_file(how):
    demo = subprocess.Popen([*COMMAND, "demo"], stderr=subprocess.PIPE, text=True)
    children = psutil.Process(demo.pid).children
    until(lambda: len(children()) == 5, "the reaper and a control plane", timeout=300)
    started = children()
    directory = Path(started[-1].cwd())
    demo.send_signal(how)
    assert "Traceback" not in demo.communicate()[1]
    until(lambda: all(map(is_gone, started)), "the processes to go")
    assert not directory.exists()
