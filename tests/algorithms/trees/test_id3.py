import pickle

import numpy as np
import pandas as pd
import pytest

from sketchwood.algorithms import ID3

WEATHER = pd.DataFrame(
    {
        "outlook": [{"s": "sunny", "o": "overcast", "r": "rainy"}[day] for day in "ssorrrossrsoor"],
        "temperature": list("hhhmcccmcmmmhm"),
        "humidity": list("hhhhnnnhnnnhnh"),
        "windy": list("ftfffttfffttft"),
    }
)
PLAY = list("nnyyynynyyyyyn")


def test_quinlans_weather_table_gives_his_gains_and_his_tree():
    tree = pickle.loads(pickle.dumps(ID3().fit(WEATHER, PLAY)))
    gains = {"outlook": 0.247, "humidity": 0.152, "windy": 0.048, "temperature": 0.029}
    assert tree.gains == pytest.approx(gains, abs=0.0005)
    assert tree.predict(WEATHER).tolist() == PLAY
    assert len(tree.rules().splitlines()) == 5
    assert "if outlook = 'sunny' and humidity = 'h' then n (100% of 3 rows)" in tree.rules()


def test_an_unseen_value_gets_the_nodes_commonest_class():
    rows = [{"outlook": outlook, "humidity": None, "windy": "t"} for outlook in ("foggy", "sunny")]
    assert ID3().fit(WEATHER, PLAY).predict(rows).tolist() == ["y", "n"]


def test_it_fits_any_consistent_table_even_where_no_single_feature_gains():
    X = np.array([[a, b, c] for a in (0, 1) for b in (0, 1) for c in (0, 1, np.nan)])
    y = (X[:, 0] != X[:, 1]) ^ np.isnan(X[:, 2])
    assert ID3().fit(X, y).predict(X).tolist() == y.tolist()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="call fit first"):
        ID3().predict(WEATHER)
    with pytest.raises(ValueError, match="no row with a label"):
        ID3().fit(WEATHER, [None] * 14)
    with pytest.raises(ValueError, match="'outlook'"):
        ID3().fit(WEATHER, PLAY).predict(WEATHER.drop(columns="outlook"))
