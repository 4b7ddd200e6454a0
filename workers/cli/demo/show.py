"""Feeds the shop to the workers, and shows what they make of it."""

import time
import webbrowser
from contextlib import ExitStack
from itertools import count

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table

from sketchwood.workers.cli.demo.cluster import Cluster
from sketchwood.workers.cli.demo.shop import Shop, as_records, questions
from sketchwood.workers.kafka.demo_broker import PARTITIONS

# Small at first, while the tree is learning. The largest must fit in the embedded broker.
_ROUNDS = (200, 400, 800, 1_600, 7_000, 30_000, 30_000, 30_000)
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
        visits = _show_learning(cluster, shop, out, status)
        _show_answers(cluster, visits, out)
        if watch:
            out.print(f"\nStill feeding. Watch at {cluster.url}, and stop with Ctrl-C.")
            _keep_feeding(cluster, shop)


def _show_learning(cluster: Cluster, shop: Shop, out: Console, status: Console) -> pa.Table:
    out.print("[bold]Will this visitor buy?[/] A tree predicts each visit, then learns from it.\n")
    rounds, sent, right_before = [], 0, 0.0
    for changed in (False, True):
        if changed:
            out.print(f"{'':>16}[yellow]customers change their habits[/]")
        for size in _ROUNDS:
            rounds.append(shop.visits(size, changed=changed))
            with status.status("Feeding" if sent else "Feeding (the first run compiles the kernels)"):
                sent += size
                right = _feed(cluster, rounds[-1], sent) * sent
            accuracy, right_before = (right - right_before) / size, right
            bar = "█" * round(accuracy * _BAR_WIDTH)
            out.print(f"{sent:>7,} visits  [{'green' if accuracy > 0.9 else 'red'}]{bar}[/] {accuracy:.1%}")
    return pa.concat_tables(rounds)


def _feed(cluster: Cluster, visits: pa.Table, total: int) -> float:
    """The model's accuracy so far, once it has seen these visits."""
    cluster.send(as_records(visits))
    model = cluster.until(lambda: (m := cluster.client.describe("buyer"))["seen"] == total and m)
    return float(model["accuracy"])


def _show_answers(cluster: Cluster, visits: pa.Table, out: Console) -> None:
    def is_all_counted() -> bool:
        offsets = cluster.client.query("SELECT count(*) FROM visits").covers.offsets
        return sum(offsets["visits"].values()) == len(visits)

    cluster.until(is_all_counted)
    out.print("\n[bold]Answers from the sketches,[/] beside an exact recount of the raw rows.")
    table = Table("SQL", box=box.SIMPLE_HEAD)
    for heading in ("estimate", "95% bounds", "exact"):
        table.add_column(heading, justify="right", no_wrap=True)
    for sql, exact in questions(visits):
        answer = cluster.client.query(sql)
        bounds = answer.bounds[0][0]
        interval = " to ".join(map(_number, bounds)) if bounds else "no error"
        table.add_row(sql, _number(answer.rows[0][0]), interval, _number(exact))
    out.print(table)


def _keep_feeding(cluster: Cluster, shop: Shop) -> None:
    for second in count():
        cluster.send(as_records(shop.visits(2000, changed=second // 90 % 2 == 0)))
        time.sleep(0.5)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.2f}"
