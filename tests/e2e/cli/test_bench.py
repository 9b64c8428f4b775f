"""`sandq bench`. Only what any machine must give is asserted, never a speed."""

import json

import pytest


@pytest.mark.long
def test_its_figures_agree_with_the_job_and_the_slots(cli):
    done = cli("bench", "--json", "--round-trips", 3, "--jobs", 8, "--", "sleep", 0.1)
    figures = json.loads(done.stdout)
    assert 100 <= figures["p50_ms"] <= figures["p90_ms"] <= figures["p99_ms"]
    assert figures["cpu_ms"] < 100 <= figures["slot_ms"]
    assert 0 < figures["jobs_per_second"] <= 10 * figures["slots"]


def test_it_prints_for_people_and_needs_no_cluster(make_cli):
    done = make_cli()("--local", "bench", "--round-trips", 2, "--jobs", 4, "-c", "print(1)")
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["round", "rate", "each", "slots"]


def test_a_job_that_fails_gives_no_figures(cli):
    done = cli("bench", "-c", "raise SystemExit('the cause')")
    assert (done.returncode, done.stdout) == (125, "") and "failed: the cause" in done.stderr
