"""Renders the Helm chart, and runs its pods as processes."""

import base64
import os
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.tools import run_tool

DEPLOY = Path(__file__).parents[2] / "deploy"
EVERYTHING = {
    "image": {"pullSecrets": ["registry"]},
    "token": {"secret": "ours", "key": "api"},
    "env": {"SKETCHWOOD_TLS": True},
    "secretEnv": {"SKETCHWOOD_SASL_PASSWORD": {"name": "kafka", "key": "password"}},
    "secretFiles": {"SKETCHWOOD_TLS_CA": {"name": "kafka", "key": "ca.crt"}},
    "http": {"tlsSecret": "shop-tls"},
    "mysql": {"enabled": True},
    "serviceAccountName": "shop",
    "workers": {
        "args": ["--standbys", 1],
        "storageClass": "fast",
        "podAnnotations": {"team": "data"},
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"operator": "Exists"}],
    },
    "keda": {"enabled": True, "authenticationRef": "kafka"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
}


def render(values, release="shop"):
    text = run_tool("helm", "template", release, DEPLOY / "chart", "--values", "-", input=yaml.dump(values))
    return list(filter(None, yaml.safe_load_all(text)))


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def start(command, environment, folder):
    """As the image would: its programs on PATH, and no SKETCHWOOD_ variable but those given."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SKETCHWOOD_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (folder / "log").open("wb") as log:
        return subprocess.Popen(command, env=inherited | {"PATH": path} | environment, cwd=folder, stderr=log)


class Pod:
    """Does the kubelet's part for a StatefulSet's worker. `folder` stands for its working directory."""

    def __init__(self, stateful_set, objects, folder):
        spec = stateful_set["spec"]["template"]["spec"]
        (self.container,) = spec["containers"]
        self.folder = folder
        data = {(each["kind"], each["metadata"]["name"]): each.get("data") for each in objects}
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            if Path(mount["mountPath"]).is_relative_to(self.container["workingDir"]):
                place = folder / Path(mount["mountPath"]).relative_to(self.container["workingDir"])
                place.mkdir(parents=True)
                if source := volumes.get(mount["name"], {}).get("configMap"):
                    for name, text in data["ConfigMap", source["name"]].items():
                        (place / name).write_text(text)
        self.environment = {}
        for variable in self.container["env"]:
            if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
                variable = variable | {
                    "value": base64.b64decode(data["Secret", secret["name"]][secret["key"]]).decode()
                }
            self.environment[variable["name"]] = variable["value"]
        (port,) = self.container["ports"]
        self.url = f"http://127.0.0.1:{port['containerPort']}"
        self.process = start(
            self.container["command"] + self.container.get("args", []), self.environment, folder
        )

    @property
    def log(self):
        return (self.folder / "log").read_text()
