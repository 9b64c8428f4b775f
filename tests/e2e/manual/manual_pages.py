"""Which pages are run, what they take for granted, and which of their lines other tests stand for."""

import gzip

from harness import ROOT

PATTERNS = ["README.md", "CONTRIBUTING.md", "docs/guides/*.md", "docs/reference/*.md", "docs/internals/*.md"]
PAGES = [str(path.relative_to(ROOT)) for pattern in PATTERNS for path in sorted(ROOT.glob(pattern))]
CLUSTER_GUIDE = "docs/guides/running-a-cluster.md"

# These lines change the machine, or need a keyboard, an engine or the internet. Each expression is searched
# for in a command, in a JSON value, or in the whole of any other block. Beside it is the test function that
# stands for the line, or the script of the test suite that does.
RUN_ELSEWHERE = {
    "README.md": {
        r"^compose/quickstart": "tests/scripts/main-job",
        r"compose/stack ": "test_the_example_batch_runs_on_the_stack",
        r"^tests/run": "tests/run",
    },
    "CONTRIBUTING.md": {
        r"^tests/run|^cmake --build ": "tests/run",
        r"(?m)^\+|session\.uptime": "test_the_pages_own_test_passes",
    },
    "docs/internals/testing.md": {
        r"compose/stack env": "test_the_example_batch_runs_on_the_stack",
        r"tests/run ": "tests/run",
        r"^sudo tests/scripts/engines ": "tests/scripts/engines",
        r"^tests/faults/run ": "tests/faults/run",
        r"^from harness ": "test_the_example_of_a_test_passes",
    },
    "docs/guides/evaluating-samples.md": {
        r"compose/stack env": "test_the_example_batch_runs_on_the_stack",
    },
    "docs/guides/pipelines.md": {
        r"compose/stack env": "test_the_example_batch_runs_on_the_stack",
        r"-m venv ": "test_the_snippets_run_in_a_fresh_environment_with_the_current_confluent_kafka",
        r"^pip install ": "test_pip_installs_a_package_that_runs_a_job",
    },
    "docs/guides/workspaces.md": {
        r"compose/stack env": "test_the_example_batch_runs_on_the_stack",
    },
    CLUSTER_GUIDE: {
        r"^cmake -S ": "tests/scripts/main-job",
        r"cpack|^sudo apt install ": "test_installed_in_a_fresh_debian_it_runs_a_job",
        r"^sudo systemctl ": "test_systemd_accepts_the_units",
    },
    "docs/guides/kubernetes.md": {
        r"^compose/images/build": "test_the_script_builds_an_image_that_runs_its_language",
        r"^docker (build|push) ": "test_the_services_come_up_scale_run_jobs_and_leave_no_container",
        r"^image:": "test_the_daemons_accept_the_guides_values",
        r"^(kubectl|helm) ": "test_the_guides_commands_install_upgrade_and_uninstall",
        r"^(autoscaling|externalRules):": "test_the_queries_count_one_release_once",
    },
    "docs/reference/cli.md": {
        r"^sandq exec -it ": "test_a_shell_in_a_session",
    },
    "docs/reference/operations.md": {
        r"^cmake -S |\bcpack\b|^sudo apt install ": "test_installed_in_a_fresh_debian_it_runs_a_job",
        r"^sudo sandq-worker doctor": "test_doctor_is_content_with_cgroups_and_leaves_none",
        r"^sudo systemctl ": "test_systemd_accepts_the_units",
        r"^compose/images/build": "test_the_script_builds_an_image_that_runs_its_language",
        r"^(cd|docker) compose": "test_the_services_come_up_scale_run_jobs_and_leave_no_container",
        r"^services:": "test_compose_merges_the_documented_overrides",
        r"/etc/sandq/kafka-password": "test_the_documented_secure_settings_are_accepted",
        r"^ACL SETUSER": "test_the_documented_permissions_are_enough_and_a_workers_are_not_a_clients",
        r"^scrape_configs:": "test_prometheus_accepts_the_documented_configuration",
        r"max_over_time": "test_the_documented_query_counts_the_workers_that_are_needed",
        r"^sandq-worker drain ": "test_a_draining_worker_serves_its_sessions_alone_and_stops_when_they_end",
    },
    "docs/reference/redis.md": {
        r"^user sandq ": "test_sentinels_have_no_login_or_the_masters_or_their_own",
    },
    "docs/reference/python.md": {
        r"^pip install ": "test_pip_installs_a_package_that_runs_a_job",
    },
    "docs/reference/languages.md": {
        r'"lodash"': "test_a_package_is_installed_for_its_session_alone",
    },
    "docs/reference/sessions.md": {
        r'"gui"': "test_the_display_starts_once_and_serves_later_jobs",
    },
}

# The files that a reference page names without showing them. A guide shows every file that it uses.
JOBS = b'{"code": "print(1)"}\n{"command": "true"}\n'
FILES = {
    "jobs.jsonl": JOBS,
    "jobs.jsonl.gz": gzip.compress(JOBS),
    "data.csv": b"a,b\n",
    "data/input": b"",
    "src/main.c": b"",
    "report.py": b"print(open('/data/input').read())",
    "solve.py": b"print(int(input()) * 2)",
    "input.txt": b"21\n",
    "plot.py": b"open('a.png', 'w').write(open('data.csv').read())",
}
