import json
import shutil
import tomllib
from contextlib import ExitStack

import yaml
from packaging.requirements import Requirement

from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.client import Client
from tests.support.chart import DEPLOY, of_kind, render, start
from tests.support.ports import free_port
from tests.support.tools import run_tool

PROJECT = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]


def test_the_image_pins_each_dependency_within_its_range():
    lines = (DEPLOY / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    ranges = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}
    assert pins.keys() == ranges.keys() | {"cramjam"}
    assert [name for name, allowed in ranges.items() if pins[name] not in allowed] == []


def test_the_charts_defaults_are_this_version_and_a_valid_pipeline():
    (pipeline,) = of_kind(render({}), "ConfigMap")
    assert pipeline["metadata"]["labels"]["app.kubernetes.io/version"] == PROJECT["version"]
    assert parse_pipeline(pipeline["data"]["pipeline.toml"]).definitions


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_pipeline():
    run_tool("promtool", "check", "rules", DEPLOY / "monitoring/alerts.yaml")
    cases = DEPLOY.parent / "tests/deploy/alert_cases.yaml"
    run_tool("promtool", "test", "rules", cases)
    (group,) = yaml.safe_load((DEPLOY / "monitoring/alerts.yaml").read_text())["groups"]
    assert [rule["alert"] for rule in group["rules"] if rule["alert"] not in cases.read_text()] == []


def test_promtool_accepts_the_dashboards_queries(tmp_path):
    panels = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]
    ]
    rules = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in run_tool("promtool", "check", "rules", tmp_path / "rules.yaml")


def test_the_compose_files_feed_reaches_its_worker(cluster):
    services = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]
    address = f"127.0.0.1:{free_port()}"
    cluster.define((DEPLOY / "compose/shop.toml").read_text().replace('"shop', '"{name}'))
    shutil.copy(cluster.file, cluster.folder / "shop.toml")
    shutil.copy(DEPLOY / "compose/feed.py", cluster.folder)
    with ExitStack() as stack:
        for service in (services["feed"], services["worker"]):
            command = service.get("entrypoint", ["sketchwood"]) + service.get("command", [])
            command = [word.replace("0.0.0.0:6066", address) for word in command]
            environment = service["environment"] | {
                "SKETCHWOOD_BROKER": cluster.broker,
                "SKETCHWOOD_TOKEN": "t",
            }
            stack.callback(stack.enter_context(start(command, environment, cluster.folder)).kill)
        client = Client(cluster.file, url=address, token="t")
        assert cluster.until(lambda: client.describe("buyer")["seen"]) > 0
