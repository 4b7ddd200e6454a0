import numpy as np

from benchmarks.online.common import print_table, rate
from sketchwood.algorithms import OnlineNewtonStep, SkiRental, UniversalPortfolio
from tests.support.nyse import HOW_TO_GET_IT, nyse_relatives


def trade(name, relatives, strategy):
    model = strategy()
    model.learn_many(relatives)
    bounds = f"{model.best_wealth:.3f} to {np.exp(model.best.high):.3f}"
    days = rate(len(relatives), lambda: strategy().learn_many(relatives))
    return name, strategy.__name__, f"{model.wealth:.3f}", bounds, f"{days:,.0f}"


def rent(randomized):
    random = np.random.default_rng(0)
    rents, keys = random.exponential(size=1_000_000), random.integers(0, 10_000, 1_000_000)
    model = SkiRental(100, randomized=randomized)
    model.learn_many(rents, keys)
    rows = rate(len(rents), lambda: SkiRental(100, randomized=randomized).learn_many(rents, keys))
    return "randomized" if randomized else "deterministic", f"{model.ratio:.3f}", f"{rows:,.0f}"


def main():
    print_table(
        "Ski rental: 10,000 keys whose total rent is near the price",
        ["Rule", "Cost / best", "Rows/s"],
        map(rent, (False, True)),
    )
    if (relatives := nyse_relatives()) is None:
        print(f"\nPortfolios: {HOW_TO_GET_IT}")
        return
    markets = {"Iroquois, Kin Ark": relatives[["T", "W"]], "All 36": relatives}
    print_table(
        "Portfolios: NYSE, 5,651 days",
        ["Stocks", "Strategy", "Wealth", "Best rebalanced", "Days/s"],
        (trade(*market, s) for market in markets.items() for s in (UniversalPortfolio, OnlineNewtonStep)),
    )
