"""What a process has used. Linux only."""

import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Usage(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float
    printed: str


class Thread(NamedTuple):
    id: int
    name: str


def cpu_s(process):
    """So far, in all its threads."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def threads_cpu_s(process):
    """So far, by each living thread."""
    spent = Counter()
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        nanoseconds = int((task / "schedstat").read_text().split()[0])
        spent[Thread(int(task.name), (task / "comm").read_text())] = nanoseconds / 1e9
    return spent


def peak_mb(process):
    """So far. Not `ru_maxrss`, which starts at the size of the parent."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def reap(process, timeout_s=3600):
    """Waits for a process to end, and returns all its CPU seconds and its peak megabytes."""
    peak, deadline = 0, time.monotonic() + timeout_s
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        assert time.monotonic() < deadline, f"{process.args} has not ended"
        peak = max(peak, peak_mb(process))
        time.sleep(0.005)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime, peak


def measure(command, **variables):
    """Runs a command to its end, with these added to its environment."""
    env = os.environ | variables
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=log, cwd=ROOT, env=env
        )
        try:
            cpu, peak = reap(process)
        finally:
            process.kill()
        wall_s = time.monotonic() - started
        output.seek(0)
        log.seek(0)
        assert process.returncode == 0, f"{command} ended with {process.returncode}:\n{log.read()[-3000:]}"
        return Usage(cpu, wall_s, peak, output.read())
