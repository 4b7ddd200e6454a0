import os
import re
import subprocess

import pytest

from tests.support.workers import SKETCHWOOD


def test_the_demo_shows_a_dip_and_a_recovery_and_right_answers_and_leaves_nothing_running(monkeypatch):
    monkeypatch.setenv("SKETCHWOOD_LOG_FORMAT", "json")  # meant for the user's own workers
    with subprocess.Popen(
        [*SKETCHWOOD, "demo"], stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as demo:
        shown = demo.stdout.read()
    assert demo.returncode == 0
    before, after = ([float(p) for p in re.findall(r"(\d+\.\d)%", half)] for half in shown.split("habits"))
    assert before[-1] > 92 > 75 > after[0]
    assert after[-1] > 92
    assert re.search(r"count\(\*\) FROM visits +200,000 +no error +200,000", shown)
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
