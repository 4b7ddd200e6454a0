"""The manual's pipeline files, SQL, commands and Python run, on generated rows and a real worker."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest

from sketchwood.schemas.pipeline import parse_pipeline
from tests.support import queries
from tests.support.oracle import both
from tests.support.workers import Cluster, sketchwood

ROOT = Path(__file__).parents[1]
# The page on dead letters comes last, because it leaves a bad record in the topic that pages share.
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"), key=lambda p: ("letters" in p.name, p))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
RUN = ("sketchwood ", "curl ", "seq ")  # not make, docker, helm or the benchmarks
ONLY_PARSED = ("sketchwood worker ", "sketchwood reset ")  # one stays up, the other needs it down
FENCED = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
ROWS = 500


def blocks(page, *languages):
    return [text for language, text in FENCED.findall(page.read_text()) if language in languages]


def commands(page):
    typed = [
        line[2:] for text in blocks(page, "console") for line in text.splitlines() if line.startswith("$ ")
    ]
    lines = [*typed, *(line for text in blocks(page, "sh") for line in text.splitlines())]
    return [line for line in lines if line.startswith(RUN)]


def write_rows(stream, path):
    random = np.random.default_rng(0)
    values = {
        "text": lambda: random.choice(["Apps", "Books", "Music"], ROWS),
        "number": lambda: (1 + random.random(ROWS)).round(3),
        "integer": lambda: random.integers(1, 9, ROWS),
        "boolean": lambda: random.random(ROWS) < 0.5,
    }
    columns = {field: values[kind]() for field, kind in stream.fields.items()}
    if "user" in columns:
        columns["user"] = [f"u{number}" for number in random.integers(0, 10**6, ROWS)]
    pd.DataFrame(
        {stream.time_column: pd.date_range("2026-03-01", periods=ROWS, freq="min"), **columns}
    ).to_csv(path, index=False)


@pytest.fixture(scope="module")
def shop(broker, tmp_path_factory):
    """The pipeline of pipeline.md, which most pages assume, with a worker that has counted some rows."""
    with closing(Cluster(broker, f"docs{uuid4().hex[:10]}", tmp_path_factory.mktemp("shop"))) as cluster:
        cluster.define(blocks(ROOT / "docs" / "pipeline.md", "toml")[0].replace('"shop', '"{name}'))
        rows = cluster.folder / "visits.csv"
        write_rows(parse_pipeline(cluster.file.read_text()).stream("visits"), rows)
        sketchwood("send", cluster.file, rows, "--broker", broker)
        sketchwood("run", cluster.file, rows, "--state", cluster.folder / "state")
        worker = cluster.start()
        cluster.until_covered(worker, "visits", ROWS)
        cluster.until(lambda: cluster.client(worker).describe("buyer")["seen"])
        yield cluster


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command of the manual in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")

    def shell(command):
        if command.startswith(ONLY_PARSED):
            command = re.split(" [&#]", command)[0] + " --help"
        command = command.replace("curl ", "curl --silent --fail-with-body ")
        done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    return shell


def addressed_to(cluster, text):
    for worker in cluster.workers[:1]:
        text = re.sub(r"(localhost|127\.0\.0\.1|worker):6066", worker.url.removeprefix("http://"), text)
    return re.sub(r"(localhost|kafka):9092|HOST:PORT", cluster.broker, text)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != TUTORIAL and (commands(p) or blocks(p, "python"))], ids=lambda p: p.name
)
def test_a_page_runs(page, shop, shell):
    Path("shop.toml").write_text(shop.file.read_text())
    for name in ("visits.csv", "new-visits.csv"):
        Path(name).symlink_to(shop.folder / "visits.csv")
    for text in blocks(page, "toml"):
        if text.startswith("name = ") and (pipeline := parse_pipeline(text)).models:
            Path(f"{pipeline.name}.toml").write_text(text)
            for stream in pipeline.streams.values():
                write_rows(stream, f"{stream.name}.csv")
    Path("dashboard.sql").write_text("".join(blocks(page, "sql")))
    if page.name == "sql.md":
        Path("state").symlink_to(shop.folder / "state")

    for command in commands(page):
        if "--drop '" in command:  # it refuses a reason that no letter has
            shop.produce(f"{shop.name}.visits", [{"ts": "2026-03-01T00:00:00Z", "spent": "much"}])
            shop.until(lambda: shop.consume(f"{shop.name}.dead-letters"))
        shell(addressed_to(shop, command))
        if command.startswith("sketchwood init"):  # the shared broker is not for a pipeline called "visits"
            drafted = re.sub(r'(?m)^name = ".*?"', f'name = "{shop.name}"', Path("shop.toml").read_text())
            drafted = re.sub(r"(?m)^topic = .*\n", "", drafted)
            Path("shop.toml").write_text(
                drafted.replace("[streams.visits]", f'[streams.visits]\ntopic = "{shop.name}.drafted"')
            )
    names = {}
    for code in blocks(page, "python"):
        exec(addressed_to(shop, code), names)


def test_the_tutorial_runs_in_order_and_prints_what_it_shows(cluster, shell):
    def here(text):
        return addressed_to(cluster, text.replace("clicks", cluster.name))

    cluster.file = Path("shop.toml").absolute()
    for language, text in FENCED.findall(TUTORIAL.read_text()):
        if language == "python":
            exec(here(text), {})
        elif language == "toml":
            cluster.define(here(text))
        elif language == "console":
            command, *shown = here(text).removeprefix("$ ").splitlines()
            printed = shell(command)
            assert all(line.partition(" ...")[0] in printed for line in shown), printed
        else:
            for command in here(text).splitlines():
                shell(command)
        if text.startswith("sketchwood worker "):
            cluster.until_covered(cluster.start(), "visits", 100_000)
            cluster.until(lambda: cluster.client(cluster.workers[0]).describe("buyer")["seen"] == 100_000)


def test_the_sql_examples_have_answers(tmp_path):
    pipeline, tables = blocks(ROOT / "docs" / "rollups.md", "toml")[0], queries.shop(300, seed=0)
    tables["visits"]["seq"] = range(300)
    *statements, _ = re.sub("--.*", "", "".join(blocks(ROOT / "docs" / "sql.md", "sql"))).split(";")
    with both(pipeline, tables, tmp_path / "state") as oracle:
        assert all(oracle.ask(sql).rows for sql in statements)
    assert len(statements) > 15
