"""The chart against a real kube-apiserver, whose controllers create the pods. No node runs them."""

import json
import os
import shlex
from contextlib import closing
from pathlib import Path

import pytest

from harness import wait_until
from harness.kubernetes.chart import CHART, GUIDE, REQUIRED, documented, render, value_flags
from harness.kubernetes.control_plane import ControlPlane
from harness.snippets import script_commands, snippets_of

pytestmark = pytest.mark.long

DEFINITIONS = ["keda.sh_scaledobjects.yaml", "monitoring.coreos.com_podmonitors.yaml"]
KINDS = "deployments,pods,configmaps,services,serviceaccounts,pdb,networkpolicies,hpa"

POD_OPTIONS = {
    "serviceAccount": {"annotations": {"example.com/role": "1"}},
    "tolerations": [{"key": "sandboxes", "operator": "Exists"}],
    "nodeSelector": {"pool": "true"},
    "podLabels": {"team": "007", "app.kubernetes.io/name": "would break the selector"},
    "podAnnotations": {"example.com/note": 'a: "b"\nc'},
    "extraEnv": [{"name": "https_proxy", "value": "http://proxy:3128"}],
    "extraVolumes": [{"name": "data", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "data", "mountPath": "/data"}],
    "podDisruptionBudget": {"maxUnavailable": "10%"},
}
MANY_OPTIONS = {
    "imagePullSecrets": [{"name": "registry"}],
    "commonLabels": {"cost-centre": "1e3"},
    "ipv6": True,
    "secretFiles": {"kafka-ca": {"name": "123", "key": "true"}},
    "autoscaling": {"enabled": True},
    "dispatcher": {**POD_OPTIONS, "service": {"type": "NodePort"}, "strategy": {"type": "Recreate"}},
    "worker": {
        **POD_OPTIONS,
        "securityContext": {"privileged": True},
        "initContainers": [{"name": "import", "image": "localhost/sandq/sandq"}],
        "endpoints": {"enabled": True},
        "languages": {"perl": {"file": "main.pl"}},
        "state": {
            "volumeClaim": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "20Gi"}}}
        },
    },
}


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with closing(ControlPlane(tmp_path_factory.mktemp("kubernetes"))) as control_plane:
        yield control_plane


@pytest.fixture
def install(kubernetes, tmp_path):
    """Installs into a new namespace that enforces this Pod Security Standard."""

    def run(namespace, standard, *layers, name="jobs"):
        labels = {"pod-security.kubernetes.io/enforce": standard}
        space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}
        kubernetes.run("kubectl", "create", "--filename=-", stdin=json.dumps(space))
        flags = value_flags(tmp_path, REQUIRED, *layers)
        kubernetes.run("helm", "install", name, CHART, "--namespace", namespace, *flags)

    return run


def component_of(item):
    return item["metadata"].get("labels", {}).get("app.kubernetes.io/component")


def wait_for_pods(kubernetes, namespace, dispatchers, workers):
    def pods():
        found = kubernetes.items("pods", namespace)
        return list(map(component_of, found)) == ["dispatcher"] * dispatchers + ["worker"] * workers and found

    return wait_until(pods, f"{dispatchers} dispatchers and {workers} workers")


def test_the_guides_commands_install_upgrade_and_uninstall(kubernetes, tmp_path):
    (tmp_path / "sandq.yaml").write_text(json.dumps(documented("secretFiles")))
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/redis-password").write_text("hunter2")
    paths = {
        "sandq.yaml": tmp_path / "sandq.yaml",
        "secrets": tmp_path / "secrets",
        "packaging/helm/sandq": CHART,
    }
    (block,) = (
        each.text for each in snippets_of(GUIDE) if "helm upgrade" in each.text and each.language == "sh"
    )
    commands = [[paths.get(word, word) for word in shlex.split(line)] for line in script_commands(block)]
    for command in commands:
        notes = kubernetes.run(*command)
    assert "Each worker has 8 slots" in notes

    pods = wait_for_pods(kubernetes, "sandq", 2, 2)
    assert "serviceAccountToken" not in json.dumps(pods)
    for selecting in kubernetes.items("services,networkpolicies", "sandq"):
        selector = selecting["spec"].get("selector") or selecting["spec"]["podSelector"]["matchLabels"]
        selected = [
            component_of(pod) for pod in pods if selector.items() <= pod["metadata"]["labels"].items()
        ]
        assert selected == [component_of(selecting)] * 2
    wait_until(
        lambda: [each["status"]["expectedPods"] for each in kubernetes.items("pdb", "sandq")] == [2, 2],
        "each budget to count its pods",
    )

    # The new worker never becomes ready here, so both old ones must stay.
    kubernetes.run(*commands[-1], "--set=worker.settings.prewarm=0")
    names = {pod["metadata"]["name"] for pod in wait_for_pods(kubernetes, "sandq", 2, 3)}
    assert names > {pod["metadata"]["name"] for pod in pods}

    kubernetes.run(*commands[-1], "--set=dispatcher.strategy.type=Recreate")
    assert kubernetes.items("deployments", "sandq")[0]["spec"]["strategy"] == {"type": "Recreate"}

    kubernetes.run("helm", "uninstall", "sandq", "--namespace=sandq")
    wait_until(lambda: not any(map(component_of, kubernetes.items(KINDS, "sandq"))), "every object to go")
    assert [each["metadata"]["name"] for each in kubernetes.items("secrets", "sandq")] == ["servers"]


def test_the_restricted_standard_admits_dispatchers_and_refuses_workers(kubernetes, install):
    install("restricted", "restricted", {"secretFiles": {"kafka-ca": {"name": "tls", "key": "ca"}}})
    wait_until(
        lambda: (
            "violates PodSecurity" in json.dumps(kubernetes.items("deployments", "restricted")[1]["status"])
        ),
        "the workers to be refused",
    )
    wait_for_pods(kubernetes, "restricted", 2, 0)


def test_many_options_and_the_longest_name_give_valid_pods(kubernetes, install):
    install("options", "privileged", MANY_OPTIONS, name="n" * 53)
    *_, worker = wait_for_pods(kubernetes, "options", 2, 1)
    assert worker["metadata"]["annotations"]["example.com/note"] == 'a: "b"\nc'
    [claim] = wait_until(lambda: kubernetes.items("pvc", "options"), "the worker's claim")
    assert claim["metadata"]["name"] == f"{worker['metadata']['name']}-state"
    [autoscaler] = kubernetes.items("hpa", "options")
    target = autoscaler["spec"]["scaleTargetRef"]
    kubernetes.run("kubectl", "get", target["kind"], target["name"], "--namespace=options")


def test_strict_validation_accepts_the_chart_and_finds_an_unknown_field(kubernetes, tmp_path):
    def validate(*layers):
        text = render(tmp_path, *layers, flags=("--namespace=default",)).text
        words = ("create", "--dry-run=server", "--validate=strict", "--filename=-")
        return kubernetes.attempt("kubectl", *words, stdin=text)

    for layers in ([], [MANY_OPTIONS]):
        done = validate(*layers)
        assert (done.returncode, done.stderr) == (0, "")
    assert "unknown field" in validate({"worker": {"securityContext": {"privilege": True}}}).stderr


def test_keda_and_the_prometheus_operator_accept_their_objects(kubernetes, install):
    if "SANDQ_TEST_CRDS" not in os.environ:
        pytest.skip(f"SANDQ_TEST_CRDS does not name a folder with {' and '.join(DEFINITIONS)}")
    files = [f"--filename={Path(os.environ['SANDQ_TEST_CRDS'], name)}" for name in DEFINITIONS]
    kubernetes.run("kubectl", "create", *files)
    kubernetes.run("kubectl", "wait", "--for=condition=Established", *files)
    keda = {"metadata": {"authModes": "bearer"}, "authenticationRef": {"name": "prometheus"}}
    more = {"autoscaling": {"minReplicas": 0, "keda": keda}, "metrics": {"podMonitor": {"enabled": True}}}
    install("operators", "privileged", documented("keda"), more)

    scaled, monitor = kubernetes.items("scaledobjects,podmonitors", "operators")
    assert [each["metadata"]["authModes"] for each in scaled["spec"]["triggers"]] == ["bearer"] * 3
    for pod in wait_for_pods(kubernetes, "operators", 2, 1):
        assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
        assert "prometheus.io/scrape" not in pod["metadata"]["annotations"]
