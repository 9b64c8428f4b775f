"""The blocks of the operator's reference that are for other programs, or that name files in /etc."""

import subprocess

import pytest
import yaml

from harness.daemons.metrics import promtool
from harness.paths import ROOT, program
from harness.snippets import snippets_of
from harness.system.process import clean_environment


def blocks(language, containing):
    snippets = snippets_of("docs/reference/operations.md")
    return [each.text for each in snippets if each.language == language and containing in each.text]


def services_with(override, folder):
    path = folder / "compose.override.yaml"
    path.write_text(override)
    command = [program("compose"), "--file", ROOT / "compose/compose.yaml", "--file", path, "config"]
    return yaml.safe_load(subprocess.check_output(command, env=clean_environment(), text=True))["services"]


@pytest.mark.long
def test_compose_merges_the_documented_overrides(tmp_path):
    settings, endpoints = (services_with(text, tmp_path) for text in blocks("yaml", "services:"))
    assert str(settings["worker"]["environment"]["SANDQ_SLOTS"]) == "4"
    assert "7400" in str(settings["dispatcher"]["ports"])
    assert endpoints["worker"]["deploy"]["replicas"] == 1
    assert endpoints["worker"]["environment"]["SANDQ_ENDPOINTS"] == ":8100"
    assert "8100" in str(endpoints["worker"]["ports"])


@pytest.mark.long
def test_prometheus_accepts_the_documented_configuration(tmp_path):
    (text,) = blocks("yaml", "scrape_configs:")
    path = tmp_path / "prometheus.yml"
    path.write_text(text.replace("/usr/share/sandq", str(ROOT / "packaging")))
    promtool("check", "config", path)


@pytest.mark.long
def test_the_documented_query_counts_the_workers_that_are_needed(tmp_path):
    (query,) = blocks("promql", "sandq_demand_slots")
    # Two dispatchers report the same demand. Its peak of 17 slots needs three workers of 8 slots.
    series = [{"series": f'sandq_demand_slots{{instance="{name}"}}', "values": "0 17 9"} for name in "ab"]
    check = {"expr": query, "eval_time": "2m", "exp_samples": [{"labels": "{}", "value": 3}]}
    path = tmp_path / "query.yml"
    path.write_text(
        yaml.safe_dump({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [check]}]})
    )
    promtool("test", "rules", path)


@pytest.mark.parametrize("name", ["sandq", "sandq-dispatcher", "sandq-worker"])
def test_the_documented_secure_settings_are_accepted(make_cli, tmp_path, name):
    (text,) = blocks("ini", "kafka-protocol")
    for secret in ("kafka-password", "redis-password"):
        (tmp_path / secret).write_text("hunter2\n")
    (tmp_path / "sandq.conf").write_text(text.replace("/etc/sandq", str(tmp_path)))
    done = make_cli()("--config", tmp_path / "sandq.conf", "--print-config", program=name)
    assert done.returncode == 0 and "\nkafka-protocol = sasl_ssl\n" in done.stdout
