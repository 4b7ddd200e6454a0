import json
import ssl
import subprocess
import time
from contextlib import ExitStack, suppress
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sketchwood.workers.kafka.layout import Layout
from tests.support.chart import DEPLOY, EVERYTHING, of_kind, render
from tests.support.ports import free_port
from tests.support.tools import run_tool, tool

VALUES = pytest.mark.parametrize(
    "values", [{}, {"split": True}, EVERYTHING | {"split": True}], ids=["default", "split", "everything"]
)


@pytest.fixture(scope="module")
def create(tmp_path_factory):
    """Posts an object to a real kube-apiserver, in a namespace that enforces the restricted standard."""
    etcd, apiserver, folder = tool("etcd"), tool("kube-apiserver"), tmp_path_factory.mktemp("kubernetes")
    clients, peers, port = (f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port())
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (folder / "key.pem").write_bytes(key)
    (folder / "tokens.csv").write_text("test,test,1,system:masters\n")
    commands = [
        f"{etcd} --data-dir=etcd --unsafe-no-fsync "
        f"--listen-client-urls={clients} --advertise-client-urls={clients} "
        f"--listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}",
        f"{apiserver} --etcd-servers={clients} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "
        f"--secure-port={port} --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv "
        "--service-account-key-file=key.pem --service-account-signing-key-file=key.pem "
        "--service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24 "
        "--disable-admission-plugins=ServiceAccount",
    ]

    def request(path, body=None):
        headers = {"Authorization": "Bearer test", "Content-Type": "application/json"}
        context = ssl.create_default_context(cafile=folder / "apiserver.crt")
        try:
            data = body and json.dumps(body).encode()
            with urlopen(Request(f"https://127.0.0.1:{port}{path}", data, headers), context=context) as reply:
                return reply.status, reply.headers.get_all("Warning", [])
        except HTTPError as error:
            return error.code, error.read().decode()

    def dry_run(body):
        group = f"/{'apis' if '/' in body['apiVersion'] else 'api'}/{body['apiVersion']}"
        return request(
            f"{group}/namespaces/shop/{body['kind'].lower()}s?dryRun=All&fieldValidation=Strict", body
        )

    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("wb"))
        for command in commands:
            process = stack.enter_context(
                subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log)
            )
            stack.callback(process.kill)
        deadline = time.monotonic() + 120
        while True:
            with suppress(OSError):
                if request("/readyz")[0] == 200:
                    break
            assert process.poll() is None, (folder / "log").read_text()[-3000:]
            assert time.monotonic() < deadline
            time.sleep(0.3)
        metadata = {"name": "shop", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        assert request("/api/v1/namespaces", {"metadata": metadata})[0] == 201
        yield dry_run


def pod_of(stateful_set):
    spec = stateful_set["spec"]["template"]["spec"]
    claims = [claim["metadata"]["name"] for claim in stateful_set["spec"]["volumeClaimTemplates"]]
    volumes = spec["volumes"] + [
        {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "pod"},
        "spec": spec | {"volumes": volumes},
    }


@VALUES
def test_helm_finds_nothing_wrong(values):
    run_tool("helm", "lint", "--strict", DEPLOY / "chart", "--values", "-", input=yaml.dump(values))


@VALUES
def test_kubernetes_accepts_the_core_objects_and_their_pods_with_no_warning(create, values):
    objects = [
        each for each in render(values, "a" * 53) if each["kind"] not in ("ScaledObject", "ServiceMonitor")
    ]
    objects += map(pod_of, of_kind(objects, "StatefulSet"))
    assert [create(each) for each in objects] == [(201, [])] * len(objects)
    assert len(of_kind(objects, "Pod")) == (3 if values else 1)


def test_the_dry_run_does_refuse_a_pod_that_is_misspelt_or_not_restricted(create):
    pod = pod_of(*of_kind(render({}), "StatefulSet"))
    assert create(pod | {"spec": pod["spec"] | {"volums": []}})[0] == 400
    assert create(pod | {"spec": pod["spec"] | {"securityContext": {}}})[0] == 403


def test_the_pods_roll_when_the_pipeline_changes_and_not_otherwise():
    first, again, edited = (
        of_kind(render({"pipeline": text}), "StatefulSet")[0]["spec"]["template"] for text in ("a", "a", "b")
    )
    assert first == again != edited


@pytest.mark.parametrize("split", [False, True])
def test_the_service_leads_to_the_query_role_alone(split):
    objects = render({"split": split})
    (service,) = [each["spec"] for each in of_kind(objects, "Service") if "clusterIP" not in each["spec"]]
    templates = [each["spec"]["template"] for each in of_kind(objects, "StatefulSet")]
    (chosen,) = [
        each for each in templates if service["selector"].items() <= each["metadata"]["labels"].items()
    ]
    assert chosen["spec"]["containers"][0].get("args") == (["--role", "query"] if split else None)


def test_keda_owns_the_ingest_replicas_and_watches_the_workers_own_offsets():
    pipeline = """
        name = "shop"
        streams = { visits = { topic = "web.visits", rollups = [{}] }, orders = {}, paid = {}, unread = {} }
        models.buyer = { stream = "orders", labels = { stream = "paid" } }
        models.sizes = { stream = "orders" }
    """
    objects = render(EVERYTHING | {"split": True, "pipeline": pipeline})
    (scaled,) = [each["spec"] for each in of_kind(objects, "ScaledObject")]
    unset = [
        each["metadata"]["name"] for each in of_kind(objects, "StatefulSet") if "replicas" not in each["spec"]
    ]
    assert unset == [scaled["scaleTargetRef"]["name"]] == ["shop-sketchwood-ingest"]
    group = Layout("shop").offsets_group("ingest")
    triggers = [trigger["metadata"] for trigger in scaled["triggers"]]
    assert {(each["consumerGroup"], each["topic"]) for each in triggers} == {
        (group, "web.visits"),
        (group, "orders"),
        (group, "paid"),
    }


def test_no_secret_is_made_when_the_token_is_referred_to():
    objects = render(EVERYTHING)
    (monitor,) = of_kind(objects, "ServiceMonitor")
    assert of_kind(objects, "Secret") == []
    assert monitor["spec"]["endpoints"][0]["authorization"] == {"credentials": {"name": "ours", "key": "api"}}


def test_a_tls_secret_reaches_the_worker_its_probes_and_its_monitor():
    objects = render({"http": {"tlsSecret": "shop-tls"}, "serviceMonitor": {"enabled": True}})
    spec = of_kind(objects, "StatefulSet")[0]["spec"]["template"]["spec"]
    (worker,) = spec["containers"]
    (volume,) = (each for each in spec["volumes"] if "shop-tls" in str(each))
    (folder,) = (each["mountPath"] for each in worker["volumeMounts"] if each["name"] == volume["name"])
    mounted = {
        f"{folder}/{i['path']}": i["key"] for i in volume["projected"]["sources"][0]["secret"]["items"]
    }
    paths = {each["name"]: f"{worker['workingDir']}/{each.get('value')}" for each in worker["env"]}
    assert [mounted[paths[f"SKETCHWOOD_HTTPS_{name}"]] for name in ("CERT", "KEY")] == ["tls.crt", "tls.key"]
    assert {probe["httpGet"]["scheme"] for name, probe in worker.items() if "Probe" in name} == {"HTTPS"}
    (endpoint,) = of_kind(objects, "ServiceMonitor")[0]["spec"]["endpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]["ca"]["secret"]["name"]) == ("https", "shop-tls")


def test_only_the_pods_that_answer_queries_serve_mysql():
    objects = render({"split": True, "mysql": {"enabled": True, "port": 3307}})
    served = {}
    for each in of_kind(objects, "StatefulSet"):
        (worker,) = each["spec"]["template"]["spec"]["containers"]
        address = [entry["value"] for entry in worker["env"] if entry["name"] == "SKETCHWOOD_MYSQL"]
        served[worker["args"][1]] = address, worker["ports"][1:]
    port = {"name": "mysql", "containerPort": 3307}
    assert served == {"ingest": ([], []), "aggregate": ([], []), "query": (["0.0.0.0:3307"], [port])}
    ports = [port for service in of_kind(objects, "Service") for port in service["spec"]["ports"]]
    assert ports.count({"name": "mysql", "port": 3307, "targetPort": "mysql"}) == 1
