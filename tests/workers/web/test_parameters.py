import pytest

from tests.support.web import call

ROW = {"site": "it's", "spent": 3, "items": 1}


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/models/buyer/predict?reasn=true", ROW, 'no parameter "reasn". Did you mean "reason"?'),
        ("/models/buyer/predict?threshold=0.2", ROW, 'no parameter "threshold"'),
        ("/models/buyer/predict?reason=1&reason=0", ROW, "`reason` is given more than once"),
        ("/models/buyer?version=3", None, "this route takes none"),
        ("/query?limit=1", {"sql": "SELECT count(*) FROM visits"}, 'no parameter "limit"'),
        ("/readyz?rebalance=ok", None, 'Did you mean "rebalancing"?'),
        ("/metrics?name=x", None, "this route takes none"),
    ],
)
def test_an_unknown_parameter_is_refused(url, path, body, message):
    reply = call(url, path, body)
    assert reply.status == 400
    assert message in reply.json["error"]


def test_an_unknown_route_is_not_found_whatever_its_parameters(url):
    assert call(url, "/nothing?x=1").status == 404
