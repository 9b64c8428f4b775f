"""What the chart makes of its values, and which it refuses."""

import json
import re
import subprocess
from functools import partial

import pytest
import yaml

from harness import ROOT
from harness.daemons.metrics import promtool
from harness.kubernetes import chart
from harness.kubernetes.chart import CHART, REQUIRED, ChartRefusedError, documented, tool, value_flags
from harness.paths import BUILD
from harness.system.process import clean_environment, run_to_success

pytestmark = pytest.mark.long

SECRET = {"name": "servers", "key": "key"}


@pytest.fixture
def render(tmp_path):
    return partial(chart.render, tmp_path)


@pytest.fixture
def settings_of(tmp_path):
    """The settings that the real daemon reads from a release's ConfigMap."""

    def read(release, component):
        text = release.get("ConfigMap", component)["data"]["sandq.conf"]
        (tmp_path / "secret").write_text("hunter2")
        (tmp_path / "sandq.conf").write_text(re.sub(r"/etc/sandq/secrets/[\w-]+", f"{tmp_path}/secret", text))
        command = [BUILD / f"bin/sandq-{component}", "--config", tmp_path / "sandq.conf", "--print-config"]
        printed = run_to_success(*command, env=clean_environment()).stdout
        lines = re.findall(r"^([a-z0-9-]+) = (.*)", printed, re.MULTILINE)
        return {name: value[1:-1] if value[0] in "\"'" else value for name, value in lines}

    return read


def test_helm_lints_it_with_and_without_values(tmp_path):
    for layers in ([], [REQUIRED], [documented("secretFiles"), documented("keda")]):
        run_to_success(tool("helm"), "lint", "--strict", CHART, *value_flags(tmp_path, *layers))


def test_its_version_is_the_programs():
    about = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = subprocess.check_output([BUILD / "bin/sandq-worker", "--version"], text=True).split()[1]
    assert about["version"] == about["appVersion"] == version


def test_text_stays_text(render, settings_of):
    texts = {
        "kafka-user": 'a: "b" # {{ .c }} $(D) \\ é',
        "image": " it's ",
        "s3-region": 'it\'s "both"#',
        "namespace": "007",
        "oci-runtime": "null",
    }
    others = {
        "kafka": ["[::1]:9092", "b:9092"],
        "max-timeout-ms": 31536000000,
        "max-sessions": 0,
        "warm": False,
        "label": ["a=b,c", "ends=in\\", 1000000],
        "preload": [],
    }
    release = render({"settings": {**texts, **others}})
    found = settings_of(release, "worker")
    assert "ends=in\\ ," in release.get("ConfigMap", "worker")["data"]["sandq.conf"]
    assert {name: found[name] for name in texts} == texts
    assert {name: found.get(name) for name in others} == {
        "kafka": "[::1]:9092,b:9092",
        "max-timeout-ms": "31536000000",
        "max-sessions": "0",
        "warm": "false",
        "label": "a=b\\,c,ends=in\\,1000000",
        "preload": None,
    }


def test_a_daemons_own_values_replace_the_shared_ones(render, settings_of):
    digest = "sha256:" + "a" * 64
    release = render(
        {
            "image": {"tag": "2", "digest": digest},
            "settings": {"create-topics": True, "lease-ms": 5000},
            "worker": {"image": {"tag": "1"}, "settings": {"create-topics": False, "lease-ms": None}},
        },
        flags=("--set=dispatcher.settings.window-bytes=1000000000",),
    )
    dispatcher, worker = settings_of(release, "dispatcher"), settings_of(release, "worker")
    assert (dispatcher["lease-ms"], dispatcher["window-bytes"]) == ("5000", "1000000000")
    assert worker["create-topics"] == "false" and "lease-ms" not in worker
    images = [release.pod(each)["spec"]["containers"][0]["image"] for each in ("dispatcher", "worker")]
    assert images == [f"localhost/sandq/sandq:2@{digest}", "localhost/sandq/sandq:1"]


def test_the_daemons_accept_the_guides_values(render, settings_of):
    release = render(documented("secretFiles"))
    assert settings_of(release, "dispatcher")["tenant-jobs"] == "8,research=64"
    assert settings_of(release, "worker")["slots"] == "8"
    assert "s3-credentials" not in json.dumps(release.pod("dispatcher"))


@pytest.mark.parametrize(
    ("worker", "slots"),
    [
        ({"resources": {"requests": {"cpu": "100m"}}}, "1"),
        ({"resources": {"requests": {"cpu": 1.5}}}, "3"),
        ({"resources": {"limits": {"cpu": "2500m"}}}, "5"),
        ({"resources": {"requests": None}, "settings": {"slots": 64}}, "64"),
    ],
)
def test_slots_and_the_autoscalers_target_follow_the_cpus(render, settings_of, worker, slots):
    release = render({"worker": worker, "autoscaling": {"enabled": True}})
    demand, *_ = release.get("HorizontalPodAutoscaler", "worker")["spec"]["metrics"]
    assert settings_of(release, "worker")["slots"] == demand["external"]["target"]["averageValue"] == slots
    assert "replicas" not in release.get("Deployment", "worker")["spec"]


def test_the_grace_period_fits_the_drain_and_the_longest_job(render):
    pod = render({"worker": {"drainSeconds": 2592000, "settings": {"max-timeout-ms": 1500}}}).pod("worker")[
        "spec"
    ]
    assert "--deadline-ms=2592000000" in pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    assert pod["terminationGracePeriodSeconds"] == 2592000 + 2 + 60


def test_only_the_pods_whose_files_change_are_replaced(render):
    before = render()
    for change in ({"settings": {"prewarm": 0}}, {"profiles": {"default": {}}}):
        after = render({"worker": change})
        assert after.pod("dispatcher") == before.pod("dispatcher")
        assert after.pod("worker")["metadata"] != before.pod("worker")["metadata"]


def test_by_default_only_prometheus_reaches_the_dashboard(render):
    release = render()
    assert {
        each["spec"].get("type", "ClusterIP") for each in release.objects if each["kind"] == "Service"
    } == {"ClusterIP"}
    [rule] = release.get("NetworkPolicy", "dispatcher")["spec"]["ingress"]
    assert [peer["podSelector"] for peer in rule["from"]] == [
        {"matchLabels": {"app.kubernetes.io/name": "prometheus"}}
    ]
    assert render({"networkPolicy": {"from": []}}).get("NetworkPolicy", "dispatcher")["spec"]["ingress"] == []


def test_every_secret_setting_is_refused_as_text_and_taken_as_a_file(render):
    rows = re.findall(
        r"^\| `([\w-]+)` \| \w+ \| `(.*)`, a secret",
        (ROOT / "docs/reference/settings.md").read_text(),
        re.MULTILINE,
    )
    assert len(rows) >= 9
    examples = {"URL": "scheme://user:hunter2@host", "NAME=VALUE,...": "ssl.key.password=hunter2"}
    for name, form in rows:
        with pytest.raises(ChartRefusedError, match=f"secretFiles.{name}-file") as refusal:
            render({"worker": {"settings": {name: examples.get(form, "hunter2")}}})
        assert "hunter2" not in str(refusal.value)
    release = render(
        {"settings": {"redis": None}, "secretFiles": {f"{name}-file": SECRET for name, _ in rows}}
    )
    (volume,) = (each for each in release.pod("worker")["spec"]["volumes"] if each["name"] == "secrets")
    assert len(volume["projected"]["sources"]) == len(rows)


REFUSALS = {
    "image.repository is not set": {"image": {"repository": ""}},
    "give that as image.tag": {"image": {"repository": "localhost:5000/sandq:1"}},
    "settings.kafka is not set": {"settings": {"kafka": []}},
    "settings.redis is not set": {"settings": {"redis": None}},
    "/image/tag.*want string": {"image": {"tag": 1.10}},
    "replica' not allowed": {"worker": {"replica": 3}},
    "/settings/kafka-user.*got number": {"settings": {"kafka-user": 1.10}},
    "/settings/kafka-user.*maximum": {"settings": {"kafka-user": 12345678901234567890}},
    "KAFKA_PASSWORD": {"settings": {"KAFKA_PASSWORD": "x"}},
    "id cannot be given": {"worker": {"settings": {"id": "same"}}},
    "has a line break": {"settings": {"kafka-user": "a\nallow-unenforced = true"}},
    "both kinds of quote": {"settings": {"kafka-user": "'a' \"b\""}},
    "did you mean kafka-password-file": {"secretFiles": {"kafka-password": SECRET}},
    "missing property 'key'": {"secretFiles": {"kafka-ca": {"name": "tls"}}},
    "redis is given both": {"secretFiles": {"redis-file": SECRET}},
    "extraEnv has SANDQ_REDIS_PASSWORD": {
        "worker": {"extraEnv": [{"name": "SANDQ_REDIS_PASSWORD", "value": "x"}]}
    },
    "no memory limit": {"worker": {"resources": {"limits": None}}},
    "no CPU request or limit": {"worker": {"resources": {"requests": None}}},
    "30 more than worker.drainSeconds": {"worker": {"terminationGracePeriodSeconds": 30}},
    "cannot scale to zero": {"autoscaling": {"enabled": True, "minReplicas": 0}},
    "above autoscaling.maxReplicas": {"autoscaling": {"enabled": True, "minReplicas": 11}},
    "serverAddress is not set": {"autoscaling": {"enabled": True, "kind": "keda"}},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_wrong_values_are_refused_with_the_cause(render, message):
    with pytest.raises(ChartRefusedError, match=message):
        render(REFUSALS[message])


# What each pod reports at three minutes in a row.
SERIES = {
    "sandq_demand_slots": [0, 17, 1],
    "sandq_cluster_sessions": [0, 45, 1],
    "sandq_memory_used_bytes": [0, 0, 3],
    "sandq_memory_limit_bytes": [4, 4, 4],
}


def queries_of_keda(render):
    release = render(documented("keda"))
    triggers = [each["metadata"] for each in release.get("ScaledObject", "worker")["spec"]["triggers"]]
    assert [(each["threshold"], each["ignoreNullValues"]) for each in triggers] == [
        ("2", "false"),
        ("20", "false"),
        ("70", "false"),
    ]
    return [each["query"] for each in triggers]


def queries_of_the_adapter(render):
    served = {}
    for rule in documented("externalRules")["externalRules"]:
        for series in filter(partial(re.fullmatch, rule["seriesQuery"].split('"')[1]), SERIES):
            name = re.sub(rule["name"]["matches"], rule["name"]["as"].replace("${1}", r"\1"), series)
            served[name] = rule["metricsQuery"].replace("<<.Series>>", series)
    release = render({"autoscaling": {"enabled": True}})
    for each in release.get("HorizontalPodAutoscaler", "worker")["spec"]["metrics"]:
        metric = each["external"]["metric"]
        matchers = ",".join(f'{name}="{value}"' for name, value in metric["selector"]["matchLabels"].items())
        yield served[metric["name"]].replace("<<.LabelMatchers>>", matchers)


@pytest.mark.parametrize("queries_of", [queries_of_keda, queries_of_the_adapter])
def test_the_queries_count_one_release_once(render, tmp_path, queries_of):
    pods = [
        ("code", "jobs", "a", 1),
        ("code", "jobs", "b", 1),
        ("code", "other", "c", 9),
        ("other", "jobs", "d", 9),
    ]
    labels = 'namespace="{}",app_kubernetes_io_instance="{}",pod="{}"'
    series = [
        {
            "series": f"{name}{{{labels.format(*pod)}}}",
            "values": " ".join(str(value * factor) for value in values),
        }
        for name, values in SERIES.items()
        for *pod, factor in pods
    ]
    # Once no dispatcher reports, the demand must be unknown and not 0.
    expected = {"2m": [[17], [45], [150]], "10m": [[], [], [0]]}
    queries = list(queries_of(render))
    checks = [
        {
            "expr": query,
            "eval_time": time,
            "exp_samples": [{"labels": "{}", "value": each} for each in values],
        }
        for time, answers in expected.items()
        for query, values in zip(queries, answers, strict=True)
    ]
    path = tmp_path / "queries.yml"
    path.write_text(
        json.dumps({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]})
    )
    promtool("test", "rules", path)


def test_with_no_worker_to_begin_with_jobs_wait_for_the_first(render, settings_of):
    release = render(documented("keda"), {"autoscaling": {"minReplicas": 0}})
    assert settings_of(release, "dispatcher")["placement-wait-ms"] == "900000"
