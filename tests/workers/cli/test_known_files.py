"""`run` counts each row once, whatever happens to the files that hold it."""

import gzip
import hashlib
import json
import os
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client import Client
from sketchwood.workers.state.disk import RocksDisk, open_database
from tests.support.commands import invoke

PIPELINE = """
name = "log"
[streams.e]
time = "ts"
fields = { note = "text", v = "integer" }
[[streams.e.rollups]]
totals = ["v"]
"""
UNTIMED = PIPELINE.replace('time = "ts"', "")
HEADER = b"ts,note,v\n"
NOTES = ["plain", "Zoë", "two\nlines, é", 'a "quote"']
both_formats = pytest.mark.parametrize("form", ["csv", "jsonl"])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text(PIPELINE)


def row(form, n):
    time, note = f"2025-03-01T10:{n // 60 % 60:02}:{n % 60:02}Z", NOTES[n % len(NOTES)]
    if form == "jsonl":
        return json.dumps({"ts": time, "note": note, "v": 100 + n}, ensure_ascii=False).encode() + b"\n"
    quoted = '"' + note.replace('"', '""') + '"' if n % len(NOTES) > 1 else note
    return f"{time},{quoted},{100 + n}\n".encode()


def log(form, numbers):
    return HEADER * (form == "csv") + b"".join(row(form, n) for n in numbers)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(gzip.compress(content) if str(name).endswith(".gz") else content)


def run(*arguments):
    return invoke("run", "p.toml", *arguments, "--state", "state").stderr


def totals():
    count, total = Client("p.toml", state="state").query("SELECT count(*), sum(v) FROM e").rows[0]
    return count, total or 0


def of(*ranges):
    numbers = [n for numbers in ranges for n in numbers]
    return len(numbers), sum(100 + n for n in numbers)


@both_formats
def test_a_log_that_grows_is_renamed_and_is_compressed_counts_once(form):
    for name, rows in [
        ("app.log", 10),
        ("app.log.1", 15),
        ("app.log.2.gz", 40),
        ("older", 3),
        ("old.gz", 29),
    ]:
        write(name, log(form, range(rows)))
        run(name)
    assert totals() == of(range(40))
    write("app.log", log(form, range(40, 45)))
    run("app.log*", "older", "old.gz")
    assert totals() == of(range(45))


@both_formats
@pytest.mark.parametrize("rows", [1, 3, 4])
def test_a_line_cut_at_any_byte_gives_the_right_total_or_a_refusal_that_names_it(form, rows):
    whole, refused = log(form, range(rows)), []
    for missing in range(1, len(row(form, rows - 1)), 1 if form == "csv" else 5):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("p.toml").write_text(PIPELINE)
            write("log", whole[:-missing])
            run("log")
            before = totals()
            write("moved", whole + row(form, rows))
            try:
                run("moved")
            except SketchwoodError as error:
                refused.append((missing, str(error).split(" had ")[0]))
                assert totals() == before
            else:
                assert totals() == of(range(rows + 1)), missing
    last_line = whole.count(b"\n")
    in_the_last_cell = [(missing, f"moved: line {last_line}") for missing in (2, 3, 4)]
    assert refused == (in_the_last_cell if form == "csv" else [])


def test_a_refused_half_line_can_be_kept_as_it_was_read():
    write("log", log("csv", range(2))[:-2])
    run("log")
    write("log", log("csv", range(4)))
    run("log", "--overlap", "skip")
    assert totals() == (4, 100 + 10 + 102 + 103)


def test_a_last_line_that_was_rejected_for_half_a_value_is_read_again():
    write("log", b"v,note,ts\n1,a,2025-03-01T10:00:00Z\n2,a,2025-03-01T1x")
    run("log")
    write("log", b"v,note,ts\n1,a,2025-03-01T10:00:00Z\n2,a,2025-03-01T1xx\n4,a,2025-03-01T10:00:00Z\n")
    run("log")
    assert totals() == (2, 5)


@both_formats
def test_the_last_row_of_a_file_with_no_final_line_end_counts_once(form):
    for rows in (3, 3, 4, 8):
        write("log", log(form, range(rows))[:-1])
        run("log")
        assert totals() == of(range(rows))


def test_a_log_that_ends_its_lines_has_an_unended_one_counted_only_when_it_has_gone_quiet():
    write("log", log("csv", range(1)))
    run("log")
    write("log", log("csv", range(2))[:-1])
    assert "line 3 seems half written" in run("log")
    assert totals() == of(range(1))
    os.utime("log", (0, 0))
    run("log")
    assert totals() == of(range(2))


def test_a_half_written_gzip_is_refused_and_changes_nothing():
    write("a.csv", log("csv", range(5)))
    Path("b.gz").write_bytes(gzip.compress(log("csv", range(5, 500)))[:-30])
    with pytest.raises(SketchwoodError, match=r"b\.gz"):
        run("a.csv", "b.gz")
    assert totals() == (0, 0)


def test_equal_files_in_partition_folders_all_count_once():
    table = pa.table({"ts": [1_700_000_000] * 2, "note": ["a", "b"], "v": [5, 7]})
    for shop in ("north", "south", "west"):
        Path(f"d/shop={shop}").mkdir(parents=True)
        pq.write_table(table, f"d/shop={shop}/part-0.parquet")
    for pattern, files in [("d/*th/*", 2), ("d/*th/*", 2), ("d/*west/*", 3), ("d/*/*", 3)]:
        run(pattern)
        assert totals() == (2 * files, 12 * files)


@pytest.mark.parametrize(
    ("pipeline", "other", "times"),
    [
        (UNTIMED, "b.csv", 2),
        (UNTIMED, "south/a.csv", 2),
        (UNTIMED, "a.csv", 1),
        (UNTIMED, "a.csv.gz", 1),
        (UNTIMED, "a.csv.bak", 1),
        (UNTIMED, "backup/a.csv", 1),
        (UNTIMED, "a.csv.1", None),
        (PIPELINE, "a.csv.1.gz", 1),
        (PIPELINE, "b.csv", None),
    ],
    ids=lambda value: {PIPELINE: "timed", UNTIMED: "untimed"}.get(value),
)
def test_equal_files_of_one_command_are_told_from_copies_by_name_or_refused(pipeline, other, times):
    Path("p.toml").write_text(pipeline)
    for name in ("a.csv", other):
        write(name, log("csv", range(3)))
    if times is None:
        with pytest.raises(SketchwoodError, match=f"{other} has the same rows as a.csv.*--overlap"):
            run("a.csv", other)
        run("a.csv", other, "--overlap", "skip")
        assert totals() == of(range(3))
        run("a.csv", other, "--overlap", "count")
    for _ in range(2):
        run("a.csv", other)
        assert totals() == of(*[range(3)] * (times or 2))


@pytest.mark.parametrize(("overlap", "start"), [("skip", 30), ("count", 0)])
def test_a_file_that_differs_after_a_shared_start_is_refused_until_the_user_decides(overlap, start):
    edited = [*range(30), 77, 78]
    write("a.csv", log("csv", range(40)))
    run("a.csv")
    write("a.csv", log("csv", edited))
    with pytest.raises(SketchwoodError, match=r"same rows as a\.csv up to line 38, and then differs"):
        run("a.csv")
    run("a.csv", "--overlap", overlap)
    run("a.csv")
    assert totals() == of(range(40), edited[start:])


def test_titles_a_header_and_empty_files_make_no_files_alike():
    for name, numbers in {"a": [], "b": [1, 2], "c": [3], "d": []}.items():
        write(f"{name}.csv", b"Report\n\n" + HEADER + b",,\n" + log("csv", numbers)[len(HEADER) :])
    write("e.csv", b"")
    run("*.csv")
    assert totals() == of([1, 2, 3])


def test_a_new_rollup_is_filled_from_an_older_copy_and_then_from_the_rest():
    write("log", log("csv", range(30)))
    write("older", log("csv", range(20)))
    run("log")
    Path("p.toml").write_text(f'{PIPELINE}[[streams.e.rollups]]\nby = ["note"]\n')
    for name, rows in [("older", 20), ("log", 30)]:
        run(name)
        answer = Client("p.toml", state="state").query("SELECT note, count(*) FROM e GROUP BY note")
        assert (sum(count for _, count in answer.rows), bool(answer.warnings)) == (rows, rows < 30)
    assert totals() == of(range(30))


def test_files_before_one_that_cannot_be_read_are_kept_and_it_leaves_no_trace():
    write("a.csv", log("csv", range(3)))
    write("b.csv", log("csv", range(4, 9)).decode().encode("cp1252"))
    with pytest.raises(SketchwoodError, match="not UTF-8"):
        run("*.csv")
    assert totals() == of(range(3))
    write("b.csv", log("csv", range(4, 9)))
    run("*.csv")
    assert totals() == of(range(3), range(4, 9))


def as_format_1(name, rows):
    """Runs a file, and leaves the manifest that the first release would have."""
    run(name)
    data = Path(name).read_bytes()
    read = {hashlib.sha256(data).digest(): {"name": name, "size": len(data), "rows": rows, "finished": True}}
    with closing(RocksDisk(open_database(Path("state/run.rocksdb")))) as disk:
        files = dict.fromkeys(msgspec.msgpack.decode(disk.get(b"\0manifest"))[2]["files"], read)
        manifest = msgspec.msgpack.encode(["list of files", 1, {"partitions": 1, "files": files}])
        disk.apply([*((key, None) for key in disk.keys(b"\0", b"\1")), (b"\0manifest", manifest)])


@both_formats
@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("log", [("log", 20), ("older", 7), ("log.gz", 25)]),
        ("log", [("log", 25), ("log", 25)]),
        ("log", [("log.1.gz", 25), ("log.2", 20)]),
        ("log.gz", [("log.gz", 20), ("log", 25)]),
    ],
)
def test_a_manifest_of_format_1_goes_on_without_counting_again(form, first, later):
    write(first, log(form, range(20)))
    as_format_1(first, 20)
    for name, rows in later:
        if (name, rows) != (first, 20):
            write(name, log(form, range(rows)))
        run(name)
    assert totals() == of(range(25))


def test_half_a_line_in_a_manifest_of_format_1_is_read_again_or_refused():
    write("log", log("jsonl", range(3))[:-9])
    as_format_1("log", 3)
    write("log", log("jsonl", range(5)))
    run("log")
    assert totals() == of(range(5))
    write("table", log("csv", range(8, 10))[:-2])
    as_format_1("table", 2)
    write("table", log("csv", range(8, 12)))
    with pytest.raises(SketchwoodError, match="line 3 had no line end"):
        run("table")


STEPS = st.one_of(
    st.tuples(st.just("grow"), st.integers(1, 400)),
    st.tuples(st.sampled_from(["end line", "rotate", "copy", "compress", "run all"]), st.integers(0, 9)),
    st.tuples(st.just("run one"), st.integers(0, 9)),
)


@both_formats
@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, min_size=4, max_size=14))
def test_each_row_of_a_log_counts_once_whatever_is_done_to_it(form, steps):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("p.toml").write_text(PIPELINE)
        Log(form).play(steps)


class Log:
    """A writer that flushes anywhere, and a user who rotates, copies and compresses."""

    def __init__(self, form):
        self.form, self.first, self.written, self.done = form, 0, 0, []
        self.in_last_cell = False  # a run has met a CSV row that is cut and looks whole

    def text(self):
        return log(self.form, range(self.first, self.first + 200))

    def ends(self):
        ends = [len(log(self.form, []))]
        for n in range(self.first, self.first + 200):
            ends.append(ends[-1] + len(row(self.form, n)))
        return ends

    def grow(self, size):
        self.written = max(self.written + size, self.ends()[0])
        write("logs/app.log", self.text()[: self.written])

    def end_line(self):
        rows, end = next((rows, end) for rows, end in enumerate(self.ends()) if end >= self.written)
        self.grow(end - self.written)
        return rows

    def run(self, files):
        for file in files:
            content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            last = content.rpartition(b"\n")[2]
            self.in_last_cell |= (
                self.form == "csv" and last.rpartition(b",")[2][:1] in b"123456789" and b"," in last
            )
        run(*files)

    def play(self, steps):
        self.grow(0)
        try:
            for number, (step, size) in enumerate([*steps, ("rotate", 0), ("run all", 0)]):
                files = sorted(Path("logs").iterdir())
                chosen = files[size % len(files)]
                if step == "grow":
                    self.grow(size)
                elif step == "end line":
                    self.end_line()
                elif step == "rotate":
                    self.done += range(self.first, self.first + self.end_line())
                    Path("logs/app.log").rename(f"logs/app.log.{number}")
                    self.first, self.written = self.first + 200, 0
                    self.grow(0)
                elif step == "copy":
                    Path(f"logs/app.{number}.{chosen.name}").write_bytes(chosen.read_bytes())
                elif step == "compress" and chosen.suffix != ".gz":
                    write(f"{chosen}.gz", chosen.read_bytes())
                    if chosen.name != "app.log" and size % 2:
                        chosen.unlink()
                elif step.startswith("run"):
                    self.run(files if step == "run all" else [chosen])
        except SketchwoodError as error:
            refusal = str(error)
        else:
            assert totals() == of(self.done)
            return
        assert self.in_last_cell, refusal
        assert refusal.startswith("logs/app.")
        assert "had no line end" in refusal
