"""Feeds the shop to the workers, and shows what they make of it."""

import time
import webbrowser
from contextlib import ExitStack
from itertools import count
from typing import Any

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table

from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.cli.demo.cluster import Cluster
from sketchwood.workers.cli.demo.shop import PRICE, QUESTIONS, WINDOW_QUESTION, Shop, outcomes_of, recount
from sketchwood.workers.kafka.demo_broker import PARTITIONS

_VISITS_A_SECOND = 1000
# In seconds of the shop's time. Short at first, while the model is learning. The longest must fit in the
# embedded broker.
_ROUNDS = (2, 2, 2, 4, 20, 30)
_BUCKET_MS = 30_000
_BAR_WIDTH = 40


def run_demo(broker: str | None, watch: bool) -> None:
    out, status = Console(highlight=False), Console(stderr=True)
    with ExitStack() as stack:
        with status.status(f"Starting {'' if broker else 'an embedded broker and '}two workers"):
            cluster = Cluster(stack, broker)
        out.print(
            f"Two workers are reading a shop's visits from {PARTITIONS} partitions. "
            f"They answer at {cluster.url}\n"
        )
        if watch:
            webbrowser.open(cluster.url)
        shop = Shop()
        seconds = _history(shop)
        _show_learning(cluster, seconds, out, status)
        _show_answers(cluster, pa.concat_tables(seconds), out)
        if watch:
            out.print(f"Still feeding. Watch at {cluster.url}, and stop with Ctrl-C.")
            _keep_feeding(cluster, shop)


def _history(shop: Shop) -> list[pa.Table]:
    """The visits of each second of the last few minutes. Habits change half way."""
    half = sum(_ROUNDS)
    start_ms = wall_clock() // 1000 // _BUCKET_MS * _BUCKET_MS - 2 * half * 1000
    return [
        shop.visits(_VISITS_A_SECOND, changed=second >= half, start_ms=start_ms + second * 1000)
        for second in range(2 * half)
    ]


def _show_learning(cluster: Cluster, seconds: list[pa.Table], out: Console, status: Console) -> None:
    out.print("[bold]Will this visitor buy?[/] A forest predicts each visit as it comes.")
    out.print(f"It learns the outcome from another topic, {_VISITS_A_SECOND:,} visits later.\n")
    cluster.send("visits", seconds[0])
    done, scored, right = 0, 0, 0.0
    for length in _ROUNDS * 2:
        if done == sum(_ROUNDS):
            out.print(f"{'':>16}[yellow]customers change their habits[/]")
        with status.status("Feeding" if done else "Feeding (the first run compiles the kernels)"):
            for second in range(done, done + length):
                if second + 1 < len(seconds):
                    cluster.send("visits", seconds[second + 1])
                cluster.send("outcomes", outcomes_of(seconds[second]))
            done += length
            model = _model_after(cluster, done * _VISITS_A_SECOND)
        accuracy = (model["accuracy"] * model["scored"] - right) / (model["scored"] - scored)
        scored, right = model["scored"], model["accuracy"] * model["scored"]
        bar, color = "█" * round(accuracy * _BAR_WIDTH), "green" if accuracy > 0.9 else "red"
        out.print(f"{model['seen']:>7,} visits  [{color}]{bar}[/] {accuracy:.1%}")


def _model_after(cluster: Cluster, visits: int) -> Any:
    return cluster.until(lambda: (model := cluster.client.describe("buyer"))["seen"] == visits and model)


def _show_answers(cluster: Cluster, visits: pa.Table, out: Console) -> None:
    def is_all_counted() -> bool:
        offsets = cluster.client.query("SELECT count(*) FROM visits").covers.offsets
        return sum(offsets["visits"].values()) == len(visits)

    cluster.until(is_all_counted)
    out.print("\n[bold]Answers from the sketches,[/] beside an exact recount of the raw rows.")
    out.print(f"No record has a price: the pipeline derives it as {PRICE}.")
    table = _table("SQL", "estimate", "95% bounds", "exact")
    for sql in QUESTIONS:
        answer = cluster.client.query(sql)
        table.add_row(sql, *_compared(answer.rows[0][0], answer.bounds[0][0], *recount(sql, visits)))
    out.print(table)

    out.print(f"[bold]Bounds carry through window functions.[/]\n\n{WINDOW_QUESTION}")
    table = _table("start", "users", "change", "95% bounds", "exact")
    answer, exact = cluster.client.query(WINDOW_QUESTION), recount(WINDOW_QUESTION, visits)
    for (start, users, change), bounds, truth in zip(answer.rows, answer.bounds, exact, strict=True):
        cells = () if change is None else _compared(change, bounds[-1], truth)
        table.add_row(str(start)[11:19], _number(users), *cells)
    out.print(table)


def _keep_feeding(cluster: Cluster, shop: Shop) -> None:
    for second in count():
        visits = shop.visits(_VISITS_A_SECOND, changed=second // 60 % 2 == 0)
        cluster.send("visits", visits)
        time.sleep(1)
        cluster.send("outcomes", outcomes_of(visits))


def _table(first: str, *numbers: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD)
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _compared(estimate: float, bounds: Any, exact: float) -> tuple[str, ...]:
    return _number(estimate), " to ".join(map(_number, bounds)) if bounds else "no error", _number(exact)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 or value == round(value) else f"{value:.2f}"
