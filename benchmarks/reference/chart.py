"""Draws the reference job's results."""

from matplotlib.figure import Figure

from benchmarks.reference.contestants import CONTESTANTS


def draw(results, path):
    rows = [row for row in results if row["job"] == "reference" and row["after_start"]]
    rows.sort(key=lambda row: row["after_start"])
    if not rows:
        raise SystemExit("error: these results have no rate after start-up for the reference job.")
    figure = Figure(figsize=(7, 0.9 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    rates = [row["after_start"] for row in rows]
    colours = ["#2b7a4b" if row["contestant"] == "sketchwood" else "#a3abb2" for row in rows]
    bars = axes.barh([CONTESTANTS[row["contestant"]].title for row in rows], rates, color=colours)
    axes.bar_label(bars, [f"{round(rate, -2):,.0f}" for rate in rates], padding=4)
    axes.set(xticks=[], xlim=(0, max(rates) * 1.17))
    axes.set_title("Events a CPU-second, after start-up", loc="left", fontsize=11)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=100)
