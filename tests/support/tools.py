"""Programs that some tests need, and that .ci/tools installs."""

import shutil
import subprocess

import pytest


def tool(name):
    return shutil.which(name) or pytest.skip(f'there is no {name}. Run PATH="$(.ci/tools):$PATH".')


def run_tool(name, *arguments, **options):
    done = subprocess.run([tool(name), *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
