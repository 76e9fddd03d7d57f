"""The chart against a real API server. No pod starts: its commands run here as plain processes."""

import json
import os
import re
import subprocess
import time
import urllib.request
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from support.clusters import Kubernetes
from support.fleet import Gate
from support.processes import wait_until
from support.servers import free_port, listens

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/trtq"
DOCUMENTED = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)[1]
KEDA_CRDS = os.environ.get("KEDA_CRDS")
EVERYTHING = {
    "env": {"TRTQ_LEASE": "30s"},
    "imagePullSecrets": [{"name": "registry"}],
    "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "volumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
    "server": {
        "ingress": {
            "host": "trtq.example.com",
            "className": "nginx",
            "tlsSecret": "tls",
            "annotations": {"team": "ml"},
        }
    },
    "pools": {
        "cpu": {
            "gpu": "",
            "replicas": 0,
            "drainSeconds": 0,
            "allowCode": True,
            "labels": {"team": "it's: #1"},
            "args": ["--slots", "1"],
            "tolerations": [],
            "autoscaling": {"maxReplicas": 2},
        }
    },
}


def keda_definitions():
    """KEDA's own, if KEDA_CRDS names a file of them. Otherwise two that take any fields."""
    if KEDA_CRDS:
        return list(filter(None, yaml.safe_load_all(Path(KEDA_CRDS).read_text())))
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return [
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{kind.lower()}s.keda.sh"},
            "spec": {
                "group": "keda.sh",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [
                    {"name": "v1alpha1", "served": True, "storage": True, "schema": anything}
                ],
            },
        }
        for kind in ("ScaledObject", "TriggerAuthentication")
    ]


@pytest.fixture(scope="module")
def cluster():
    with closing(Kubernetes()) as cluster:
        for definition in keda_definitions():
            cluster.ask("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)

        def served():
            with suppress(AssertionError):
                names = {
                    each["name"] for each in cluster.ask("/apis/keda.sh/v1alpha1")["resources"]
                }
                return names >= {"scaledobjects", "triggerauthentications"}

        wait_until(served, "KEDA's kinds")
        yield cluster


@pytest.fixture
def namespace(cluster):
    """One that admits only pods of the strictest security standard."""
    name = f"test-{os.urandom(4).hex()}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.ask("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    cluster.ask(f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
    return name


@pytest.fixture
def helm(cluster, namespace):
    """With the values of docs/clusters.md, and more."""
    Path("documented.yaml").write_text(DOCUMENTED)
    Path("everything.json").write_text(json.dumps(EVERYTHING))
    values = ["-n", namespace, "-f", "documented.yaml", "-f", "everything.json"]
    return lambda verb, *flags, **options: cluster.run(
        "helm", verb, "trtq", CHART, *values, *flags, **options
    )


def rendered(helm, *flags):
    text = helm("template", "--api-versions=keda.sh/v1alpha1", *flags).stdout
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(text) if o}


def address(namespace, thing):
    version, kind = thing["apiVersion"], thing["kind"].lower()
    plural = kind + ("es" if kind.endswith("s") else "s")
    return f"/{'apis' if '/' in version else 'api'}/{version}/namespaces/{namespace}/{plural}"


def test_the_chart_installs_and_upgrades(cluster, namespace, helm):
    assert "trtq token add" in helm("install").stdout
    helm("upgrade", "--set", "image=registry.example.com/trtq:2", "--set", "pools.l4.replicas=3")
    found = cluster.ask(f"/apis/apps/v1/namespaces/{namespace}/statefulsets")["items"]
    pools = {each["metadata"]["name"].removeprefix("trtq-worker-"): each["spec"] for each in found}
    assert (set(pools), pools["l4"]["replicas"]) == ({"cpu", "h100", "l4"}, 3)
    pod = pools["h100"]["template"]["spec"]
    [worker] = pod["containers"]
    assert worker["image"].endswith(":2") and worker["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert {"--gpu=0", "--drain-time=3570s"} <= set(worker["args"])
    assert pod["terminationGracePeriodSeconds"] == 3600
    assert {"name": "TRTQ_DASHBOARD_URL", "value": "https://trtq.example.com"} in worker["env"]
    ingress = cluster.ask(
        f"/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses/trtq-server"
    )
    wanted = {"team": "ml", "nginx.ingress.kubernetes.io/proxy-body-size": "0"}
    assert wanted.items() <= ingress["metadata"]["annotations"].items()
    scaled = cluster.ask(f"/apis/keda.sh/v1alpha1/namespaces/{namespace}/scaledobjects")["items"]
    assert {s["spec"]["scaleTargetRef"]["name"]: s["spec"]["minReplicaCount"] for s in scaled} == {
        "trtq-worker-cpu": 0,
        "trtq-worker-h100": 1,
    }


def test_every_object_and_every_pod_is_admitted_with_no_unknown_field(cluster, namespace, helm):
    things = rendered(helm, "--set", "upgradeDatabase=true")
    for (_, name), thing in things.items():
        cluster.ask(address(namespace, thing), thing)
        if template := thing["spec"].get("template"):
            pod = {"metadata": {"name": name}, "spec": template["spec"]}
            cluster.ask(f"/api/v1/namespaces/{namespace}/pods", pod)
    pods = cluster.ask(f"/api/v1/namespaces/{namespace}/pods")["items"]
    classes = {pod["metadata"]["name"]: pod["status"]["qosClass"] for pod in pods}
    assert len(classes) == 6 and classes["trtq-worker-l4"] == "Guaranteed"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("image=", "no image is set"),
        ("pools.l4.replica=2", "replica"),
        ("pools.l4.drainSeconds=1h", "drainSeconds"),
        ("pools.H100.replicas=1", "'H100' cannot name a pool"),
        (f"pools.{'a' * 50}.replicas=1", "over 52 characters"),
        ("pools.h100.replicas=9", "more replicas than autoscaling.maxReplicas"),
        ("pools.h100.replicas=1", "autoscaling needs KEDA"),
    ],
)
def test_wrong_values_are_refused_by_name(helm, setting, message):
    refused = helm("template", "--set", setting, check=False)
    assert refused.returncode and message in refused.stderr


def get(url, token=""):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))


def test_the_commands_probes_and_scaling_address_work_outside_a_pod(helm, fleet, tmp_path):
    things, port = rendered(helm, "--set", "upgradeDatabase=true"), free_port()
    local = {"0.0.0.0": "127.0.0.1", "8000": port, "/run/trtq": tmp_path, "$(POD_NAME)": "cpu-0"}

    def here(words):
        for inside, outside in local.items():
            words = [word.replace(inside, str(outside)) for word in words]
        return words

    def container(kind, name):
        return things[kind, f"trtq-{name}"]["spec"]["template"]["spec"]["containers"][0]

    def passes(probe):
        return subprocess.run(here(worker[probe]["exec"]["command"])).returncode == 0

    fleet.cli(*container("Job", "db-upgrade")["args"])
    server, worker = container("Deployment", "server"), container("StatefulSet", "worker-cpu")
    fleet.cli.start(*here(server["args"]), TRTQ_DASHBOARD_TOKEN="secret")
    scheduler = fleet.cli.start(*container("Deployment", "scheduler")["args"])
    wait_until(lambda: listens(port) and "Watching" in scheduler.log.read_text(), "both to start")
    base = f"http://127.0.0.1:{port}"
    assert get(base + server["readinessProbe"]["httpGet"]["path"]) == {"status": "ok"}

    [trigger] = things["ScaledObject", "trtq-worker-cpu"]["spec"]["triggers"]
    url, key = (
        base + urlsplit(trigger["metadata"]["url"]).path,
        trigger["metadata"]["valueLocation"],
    )
    assert get(url, "secret")[key] == 0
    gate = Gate(tmp_path)
    run = fleet.client.build(gate.model, detach=True, on={"pool": "cpu"})
    assert get(url, "secret")[key] == 1

    assert not any(map(passes, ["startupProbe", "livenessProbe", "readinessProbe"]))
    process = fleet.cli.start(*here(worker["args"]), TRTQ_HOME=fleet.home("cpu-0"))
    gate.runner()
    wait_until(lambda: passes("readinessProbe"), "the worker to be ready")
    assert passes("startupProbe") and passes("livenessProbe")
    assert fleet.client.workers()[0].labels == {"pool": "cpu", "team": "it's: #1"}
    with fleet.postgres.stopped():
        wait_until(lambda: not passes("readinessProbe"), "the worker to miss its database")
        assert passes("livenessProbe")
    wait_until(lambda: passes("readinessProbe"), "the worker to be ready again")

    process.terminate()
    assert process.wait(60) == 0
    job = fleet.new_client().run(run.id).jobs[0]
    assert (job.status, job.attempts) == ("queued", 0)
    os.utime(tmp_path / "state", (long_ago := time.time() - 600, long_ago))
    assert not passes("livenessProbe")
