import gzip
from collections import Counter

import datasketches
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.cli import lines
from sketchwood.workers.cli.commands.shell import app
from tests.support.workers import sketchwood


def shell(*arguments, stdin=b""):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def numbered(numbers):
    return "".join(f"{number}\n" for number in numbers).encode()


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\r", b"\0", b"\xff", b"long" * 40])).map(b"".join))
def test_any_bytes_split_into_the_same_lines_at_any_block_size(data):
    truth = Counter(filter(None, (line.removesuffix(b"\r") for line in data.split(b"\n"))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BLOCK", 7)
        assert shell("uniq", stdin=data).stdout.split() == [str(len(truth))] * 3
        top = [row.split(b"\t") for row in shell("top", "-n", 999, stdin=data).stdout_bytes.split(b"\n")[:-1]]
    assert {line: int(count) for count, _, _, line in top} == truth


def test_files_as_people_save_them_count_alike(tmp_path):
    (tmp_path / "windows").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n\r\nc")
    (tmp_path / "packed.gz").write_bytes(gzip.compress(b"a\nb\nc\n"))
    assert shell("uniq", tmp_path / "windows", tmp_path / "packed.gz", "-", stdin=b"c\nd").stdout == "4 4 4\n"


def test_the_first_argument_of_uniq_is_the_error_if_it_can_be():
    estimate, low, high = map(int, shell("uniq", 0.05, stdin=numbered(range(100_000))).stdout.split())
    assert low <= 100_000 <= high
    assert 0.02 < (high - low) / 2 / estimate <= 0.05


def test_top_warns_when_it_cannot_tell():
    result = shell("top", "--error", 0.01, stdin=numbered(range(100_000)))
    assert len(result.stdout.splitlines()) == 10
    assert "not certain" in result.stderr


def test_quantiles_are_values_from_the_input():
    result = shell("quantiles", "--at", "0.5,1", stdin=b" 16777217 \r\n\n+0.5\n1e9")
    assert result.stdout == "0.5\t16777217\t16777217\t16777217\n1\t1000000000\t1000000000\t1000000000\n"


def test_missing_names_stretches_in_shuffled_input():
    numbers = np.random.default_rng(0).permutation([*range(2, 50), *range(60, 99_999), 7, 7])
    result = shell("missing", "--first", 1, stdin=numbered(numbers))
    assert result.stdout == "missing\t1\ndoubled\t7\t3 times\nmissing\t50..59\n"


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["uniq", "2"], b"", "2: No such file"),
        (["uniq", "0.00001"], b"", "at least 0.001"),
        (["uniq"], b"x" * (lines.LONGEST_LINE + 1), "16 MiB"),
        (["quantiles"], b"1\n" * 200_000 + b"\n1,5\xff\n", "line 200,002: '1,5"),
        (["quantiles"], b"", "no numbers"),
        (["quantiles", "--at", "50"], b"1", "from 0 to 1"),
        (["missing"], b"1.5", "not an integer"),
        (["missing", "--capacity", 1], numbered(range(0, 9000, 2)), "Raise --capacity"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_named(arguments, stdin, message):
    with pytest.raises(SketchwoodError, match=message):
        shell(*arguments, stdin=stdin)


def test_a_new_process_loads_cached_kernels_and_works_in_a_pipe():
    shell("top", stdin=b"fills the cache")
    assert sketchwood("top", input="a\nb\na\n").stdout == "2\t2\t2\ta\n1\t1\t1\tb\n"


def test_export_writes_bytes_that_the_library_opens(tmp_path):
    pipeline, rows, state, out = (tmp_path / name for name in ("p.toml", "rows.csv", "state", "users.sk"))
    pipeline.write_text('name = "p"\n[streams.t]\nfields = { u = "text" }\nrollups = [{ distinct = ["u"] }]')
    rows.write_text("u\na\nb\na\n")
    sketchwood("run", pipeline, f"t={rows}", "--state", state)
    sketchwood("export", pipeline, "SELECT theta_sketch(u) FROM t", "--state", state, "-o", out)
    assert datasketches.compact_theta_sketch.deserialize(out.read_bytes()).get_estimate() == 2
    refused = sketchwood("export", pipeline, "SELECT count(*) FROM t", "--state", state, check=False)
    assert "must give one sketch" in refused.stderr
