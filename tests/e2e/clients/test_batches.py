"""Batches that outlive their client: `submit --no-wait`, `submit --resume` and `results`."""

import json
import os
import re
import subprocess
import uuid
from collections import Counter

import pytest
from confluent_kafka.admin import ConfigResource

from harness import TIMEOUT, Source, wait_until
from harness.jobs.batches import CHEAP, publish_again, records, sent
from harness.jobs.samples import as_lines


def echoes(*words):
    return [{"argv": ["echo", "-n", word]} for word in words]


def printed(done):
    assert done.returncode == 0, done.stderr
    return sorted(result["stdout"] for result in done.results)


def kill_after_sending(client, cluster, label, jobs):
    client.feed(as_lines(jobs).encode())
    wait_until(lambda: len(sent(cluster, label)) == len(jobs), "the jobs to reach Kafka")
    client.child.kill()


@pytest.mark.parametrize("count", [1000, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.long
def test_killed_halfway_and_resumed_no_job_is_sent_twice(make_cluster, make_cli, start, label, count):
    cluster = make_cluster(workers=0)
    cli = make_cli(cluster)
    jobs = [{**CHEAP, "id": number} for number in range(count)]
    first = start(cli, "submit", "--batch", label, "-")
    first.feed(as_lines(jobs[: count // 2]).encode())
    first.wait_results(1)
    first.feed(as_lines(jobs[count // 2 : -count // 10]).encode())
    first.child.kill()  # with records in every state between its input and Kafka

    done = cli("submit", "--batch", label, "--resume", "-", stdin=as_lines(jobs), timeout=10 * TIMEOUT)

    assert done.returncode == 0, done.stderr
    assert sorted(json.loads(line)["id"] for line in done.stdout.splitlines()) == list(range(count))
    assert Counter(job["id"] for job in sent(cluster, label)) == Counter(range(count))
    before, now = map(int, re.search(r"(\d+) had been sent before, and (\d+) were", done.stderr).groups())
    assert before > 0 and now >= count // 10 and before + now == count


@pytest.mark.long
def test_a_hole_among_the_jobs_that_arrived_is_filled(cluster, cli, start, label):
    jobs = [{**job, "batch": label} for job in echoes(*"abcd")]
    kill_after_sending(start(cli, "submit", "-"), cluster, label, jobs[:1])
    cluster.submit_all(jobs[2:], "jobs.bulk")  # as if only another partition had taken its records
    done = cli("submit", "--resume", "--batch", label, "-", stdin=as_lines(jobs))
    assert (printed(done), len(sent(cluster, label))) == (list("abcd"), 4)


@pytest.mark.long
def test_resuming_keeps_order_with_equal_jobs_broken_lines_and_reply_topics(
    make_cluster, make_cli, start, label
):
    cluster = make_cluster(workers=0)
    cli = make_cli(cluster)
    cluster.kafka.create_topic(cluster.topic("results.mine"))
    step = {"session": "s", "command": "echo >> f; wc -l < f"}
    replied = {**step, "reply_to": cluster.topic("results.mine")}
    lines = [step, replied, {**step, "id": 7}, "{broken", step, {**step, "id": 7}, replied, step]
    kill_after_sending(start(cli, "submit", "--batch", label, "-"), cluster, label, lines[:3])

    # No worker yet, so these results come while the second client waits. The third finds them all there.
    second = start(cli, "submit", "--batch", label, "--resume", "--ordered", "-")
    second.feed(as_lines(lines).encode())
    wait_until(lambda: len(sent(cluster, label)) == 7, "the other jobs")
    cluster.add_worker()
    assert second.finish() == 0, second.stderr
    third = cli("submit", "--batch", label, "--resume", "--ordered", "-", stdin=as_lines(lines))

    for stdout in second.stdout, third.stdout:
        results = [json.loads(line) for line in stdout.splitlines()]
        assert results.pop(3)["error"]["details"]["line"] == 4
        assert [int(result["stdout"]) for result in results] == [1, 2, 3, 4, 5, 6, 7]
    assert len(sent(cluster, label)) == 7
    assert len(cli("results", "--batch", label, "--follow").results) == 7


def test_a_changed_input_sends_what_is_new_and_says_so(cluster, cli, label):
    submit = ("submit", "--batch", label, "--resume", "-")
    assert printed(cli(*submit, stdin=as_lines(echoes(*"abc")))) == list("abc")
    done = cli(*submit, stdin=json.dumps(echoes(*"cxa"), indent=2))
    assert printed(done) == list("acx")
    assert "2 had been sent before, and 1 were sent now" in done.stderr
    assert "the input has changed: 1 of the jobs" in done.stderr
    assert len(sent(cluster, label)) == 4
    assert printed(cli("results", "--batch", label, "--follow")) == list("abcx")


@pytest.mark.long
def test_no_wait_needs_no_worker_and_follow_ends_with_the_last_result(make_cluster, make_cli, start, label):
    cluster = make_cluster(workers=0)
    cli = make_cli(cluster)
    done = cli("submit", "--no-wait", "--batch", label, "-", stdin=as_lines([*echoes(*"ab"), "junk"]))
    assert (done.returncode, [result["status"] for result in done.results]) == (0, ["rejected"])
    early = cli("results", "--batch", label)
    assert printed(early) == [] and "2 more to come" in early.stderr

    follower = start(cli, "results", "--batch", label, "--follow")
    cluster.add_worker()
    assert follower.finish() == 0
    assert sorted(result["stdout"] for result in follower.wait_results(2)) == ["a", "b"]
    assert re.search(r"latency p50 .*, p90 .*, p99 .*, max .*; CPU \d", follower.stderr)

    topic = ConfigResource("topic", cluster.topic("batches"))
    assert cluster.kafka.admin.describe_configs([topic])[topic].result()["cleanup.policy"].value == "compact"
    last = records(cluster, "batches")[-1]
    record = json.loads(last.value())
    assert (last.key().decode(), record["v"], record["size"]) == (f"7:default:{label}", 1, 2)
    assert record["jobs"] == {cluster.topic("jobs.bulk"): [0, 0]}


def test_follow_keeps_up_with_a_batch_that_is_still_being_sent(cluster, cli, start, label):
    topic = cluster.topic(f"results.{uuid.uuid4().hex}")
    cluster.kafka.create_topic(topic)
    sender = start(cli, "submit", "--batch", label, "-")
    sender.write(*echoes("a"))
    sender.wait_results(1)
    follower = start(cli, "results", "--batch", label, "--follow")
    follower.wait_results(1)
    sender.write({**echoes("b")[0], "reply_to": topic})
    follower.wait_results(2)
    assert (sender.finish(), follower.finish()) == (0, 0)


@pytest.mark.long
def test_a_label_that_is_used_again_starts_afresh(make_cluster, make_cli, start, label):
    cluster = make_cluster(workers=0)
    cli = make_cli(cluster)
    older = start(cli, "submit", "--no-wait", "--batch", label, "-")
    older.write(*echoes("old"))
    wait_until(lambda: sent(cluster, label), "the older job")
    assert cli("submit", "--no-wait", "--batch", label, "-", stdin=as_lines(echoes("new"))).returncode == 0
    assert older.finish() == 125  # It must not write its own batch record again.
    assert "another client is sending the batch" in older.stderr
    cluster.add_worker()
    assert printed(cli("results", "--batch", label, "--follow")) == ["new"]

    assert cli("submit", "--batch", label, "-").returncode == 0
    assert printed(cli("results", "--batch", label, "--follow")) == []


def test_each_tenant_and_label_of_an_input_is_a_batch(cli, label):
    a, b, c, d = echoes(*"abcd")
    jobs = [{**a, "batch": label}, {**b, "batch": label, "tenant": "t"}, {**c, "batch": label + "2"}, d]
    done = cli("submit", "--no-wait", "-q", "-", stdin=as_lines(jobs))
    made_up = re.search(r"--batch (batch-\w+)", done.stderr)[1]
    asked = [[label], [label, "--tenant", "t"], [label + "2"], [made_up]]
    assert [printed(cli("results", "--follow", "--batch", *words)) for words in asked] == [
        [w] for w in "abcd"
    ]


def test_a_result_that_was_published_twice_is_printed_once(cluster, cli, label):
    submit = ("submit", "--batch", label, "--resume", "-")
    [first] = cli(*submit, stdin=as_lines(echoes("a"))).results
    source = first["source"]
    publish_again(cluster, cluster.result(Source(source["topic"], source["partition"], source["offset"])))
    assert printed(cli(*submit, stdin=as_lines(echoes(*"ab")))) == ["a", "b"]
    assert printed(cli("results", "--batch", label)) == ["a", "b"]


@pytest.mark.long
def test_nothing_before_the_start_is_read_and_a_loss_after_it_is_named(make_cluster, make_cli, label):
    cluster = make_cluster(workers=0, partitions=1)
    cli = make_cli(cluster)
    # A client that read from the start of the topic would take this for the first job's result.
    decoy = {
        "status": "decoy",
        "batch": label,
        "source": {"topic": cluster.topic("jobs.bulk"), "partition": 0, "offset": 0},
    }
    cluster.send(decoy, "results", headers={"sandq-batch": label, "sandq-status": "ok"})
    submit = ("submit", "--batch", label, "--resume", "-")
    assert cli(*submit, "--no-wait", stdin=as_lines([CHEAP])).returncode == 0
    for done in cli(*submit, stdin=as_lines([CHEAP])), cli("results", "--batch", label):
        assert [result["status"] for result in done.results] == ["ok"]

    cluster.dispatchers[0].stop()
    cluster.kafka.delete_topics([cluster.topic("results")])
    wait_until(lambda: cluster.topic("results") not in cluster.kafka.topics(), "the topic to go")
    for done in cli("results", "--batch", label, "--follow"), cli(*submit, stdin=as_lines([CHEAP])):
        assert done.returncode == 125 and "Kafka has deleted records of" in done.stderr


def test_since_finds_a_batch_without_a_record(cluster, cli, label):
    cluster.run_all({**job, "batch": label} for job in echoes(*"ab"))
    unknown = cli("results", "--batch", label, "--follow")
    assert unknown.returncode == 126 and "--since" in unknown.stderr
    assert printed(cli("results", "--batch", label, "--since", "1h")) == ["a", "b"]
    assert printed(cli("results", "--batch", label, "--since", "2999-01-01T00:00:00Z")) == []


def test_without_the_topic_only_what_needs_it_fails(make_cluster, make_cli, label):
    cli = make_cli(make_cluster(workers=0))
    submit = ("submit", "--no-create-topics", "--batch", label, "-")
    done = cli(*submit, stdin=as_lines([CHEAP, CHEAP]))
    assert len(done.results) == 2 and done.stderr.count("cannot be resumed") == 1
    assert cli(*submit, "--no-wait", stdin=as_lines([CHEAP])).returncode == 125


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["submit", "--resume", "-"], "--resume needs --batch"),
        (["--local", "submit", "--no-wait", "-"], "needs a cluster"),
        (["submit", "--batch", "", "-"], "1 to 256 bytes"),
        (["results"], "needs --batch"),
        (["results", "--batch", "b", "--since", "soon"], "neither an RFC 3339 time"),
    ],
)
def test_a_wrong_command_line(make_cli, words, message):
    done = make_cli()(*words)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.slow
def test_a_million_jobs_are_sent_and_resumed_in_bounded_memory(make_cluster, make_cli, tmp_path):
    cli = make_cli(make_cluster(dispatchers=0, workers=0))
    (tmp_path / "jobs").write_text("".join(f'{{"code":"{number}"}}\n' for number in range(1_000_000)))
    env = {**cli.env, "ASAN_OPTIONS": "quarantine_size_mb=1"}
    for expected in ("0 had been sent before, and 1000000", "1000000 had been sent before, and 0"):
        command = cli.command("submit", "--no-wait", "--resume", "--batch", "b", tmp_path / "jobs")
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as child:
            assert expected in child.stderr.read()
            assert os.wait4(child.pid, 0)[2].ru_maxrss < 400 << 10
