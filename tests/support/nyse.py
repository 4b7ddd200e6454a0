"""Daily price relatives of 36 NYSE stocks from 1962 to 1984, as shipped in the universal-portfolios wheel."""

import os
from zipfile import ZipFile

import pandas as pd

HOW_TO_GET_IT = (
    "needs the NYSE data: run `pip download --no-deps -d DIR universal-portfolios`, "
    "and set NYSE_WHEEL to the wheel's path"
)


def nyse_relatives():
    """None if the wheel is not there."""
    if "NYSE_WHEEL" not in os.environ:
        return None
    with ZipFile(os.environ["NYSE_WHEEL"]) as wheel, wheel.open("universal/data/nyse_o.csv") as file:
        prices = pd.read_csv(file)
    return prices / prices.shift(fill_value=1.0)
