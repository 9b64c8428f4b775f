"""A batch has one sender at a time: a later one fences the one before."""

import signal
from collections import Counter

import pytest

import sandq
from harness import TIMEOUT, wait_until
from harness.clients.sdk import connect
from harness.daemons.kafka_client import delete_records
from harness.jobs.batches import CHEAP, EXPIRED, batch_records, cheap, records, recreate, sent
from harness.jobs.samples import as_lines
from harness.servers.kafka_and_redis import KafkaServer

FENCED = "another client is sending the batch"


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(workers=0)


def ids(done):
    assert done.returncode == 0, done.stderr
    return sorted(result["id"] for result in done.results)


def outcomes(cluster, label):
    """How often a plain consumer sees each job with each outcome, once every record has its result."""

    def all_results():
        cluster.catch_up()
        return [each.value for each in cluster.records if each.value.get("batch") == label]

    count = len(sent(cluster, label))
    wait_until(lambda: len(all_results()) == count, "a result for every record")
    return Counter((each["id"], each.get("error", {}).get("code", "ok")) for each in all_results())


@pytest.mark.long
def test_resumes_at_once_run_each_job_once(cluster, make_cli, start, label):
    cli, jobs = make_cli(cluster), as_lines(cheap(*range(200)))
    submit = ("submit", "--batch", label, "--resume", "-")
    senders = [start(cli, *submit) for _ in range(3)]
    for sender in senders:
        sender.feed(jobs.encode())
    codes = [sender.finish() for sender in senders]

    assert 0 in codes
    for sender, code in zip(senders, codes, strict=True):
        if code == 0:
            assert sorted(result["id"] for result in sender.wait_results(200)) == list(range(200))
        else:
            assert code == 125 and FENCED in sender.stderr
    ran = {job: count for (job, outcome), count in outcomes(cluster, label).items() if outcome == "ok"}
    assert ran == dict.fromkeys(range(200), 1)
    assert ids(cli("results", "--batch", label, "--follow")) == list(range(200))


@pytest.mark.long
def test_a_paused_sender_is_fenced(cluster, make_cli, start, label):
    cli, jobs = make_cli(cluster), cheap(*"abcd")
    first = start(cli, "submit", "--batch", label, "-")
    first.write(jobs[0])
    first.wait_results(1)
    follower = start(cli, "results", "--batch", label, "--follow")
    first.child.send_signal(signal.SIGSTOP)
    first.write(*jobs[1:])

    second = start(cli, "submit", "--batch", label, "--resume", "-")
    second.write(*jobs[:2])
    second.wait_results(2)
    first.child.send_signal(signal.SIGCONT)
    assert first.finish() == 125 and FENCED in first.stderr and "--resume" not in first.stderr
    second.write(*jobs[2:])

    assert (second.finish(), follower.finish()) == (0, 0)
    for reader in second, follower:
        assert sorted((each["id"], each["status"]) for each in reader.wait_results(4)) == [
            (job, "ok") for job in "abcd"
        ]
    assert [outcomes(cluster, label)[job, "ok"] for job in "abcd"] == [1] * 4


@pytest.mark.long
def test_late_records_of_a_fenced_sender_are_neither_run_nor_counted(cluster, make_cli, start, label):
    cli, jobs = make_cli(cluster), [{**job, "batch": label} for job in cheap(*"abc")]
    first = start(cli, "submit", "-")
    first.write(jobs[0])
    first.wait_results(1)
    first.child.kill()
    headers = dict(records(cluster, "jobs.bulk")[0].headers())
    second = start(cli, "submit", "--batch", label, "--resume", "-")
    second.write(jobs[0])
    second.wait_results(1)

    # Another dispatcher must know of the fence too. The last job is invalid, so it gets another refusal.
    cluster.dispatchers[0].stop()
    cluster.add_dispatcher()
    for partition, job in enumerate([jobs[1], jobs[2], {**jobs[2], "id": "x", "unknown": 1}]):
        cluster.send(job, "jobs.bulk", partition=partition % 2, headers=headers)
    second.child.kill()

    assert ids(cli("submit", "--batch", label, "--resume", "-", stdin=as_lines(jobs))) == list("abc")
    late = [("b", "superseded"), ("c", "superseded"), ("x", "invalid_job")]
    assert outcomes(cluster, label) == Counter([*late, *((job, "ok") for job in "abc")])
    assert ids(cli("results", "--batch", label, "--follow")) == list("abc")


@pytest.mark.slow
def test_a_job_that_the_network_delivers_long_after_a_kill_does_not_run(
    cleanup, make_cluster, make_cli, start, label
):
    broker = cleanup.closing(KafkaServer(relays=1))
    cluster = make_cluster(kafka=broker.address, workers=0)
    cli, relay = make_cli(cluster), broker.relays[0]
    first = start(cli, "--kafka", relay.address, "submit", "--batch", label, "-")
    first.write(*cheap("early"))
    first.wait_results(1)
    point = relay.set_breakpoint(b"delayed", one_connection=True)
    first.write(*cheap("delayed"))
    assert point.hit.wait(TIMEOUT)
    first.child.kill()

    done = cli("submit", "--batch", label, "--resume", "-", stdin=as_lines(cheap("early", "delayed")))
    relay.restore()
    wait_until(lambda: len(sent(cluster, label)) == 3, "the delayed record")

    assert ids(done) == ["delayed", "early"]
    assert outcomes(cluster, label) == Counter(
        [("early", "ok"), ("delayed", "ok"), ("delayed", "superseded")]
    )


@pytest.mark.long
def test_two_senders_of_one_label_do_not_mix_their_results(cluster, make_cli, start, label):
    cli = make_cli(cluster)
    first, second = (start(cli, "submit", "--batch", label, "-") for _ in range(2))
    first.write(*cheap("old"))
    first.wait_results(1)
    headers = dict(records(cluster, "jobs.bulk")[0].headers())
    second.write(*cheap("a"))
    second.wait_results(1)

    # These are a record that the first sender sent before it knew of the fence, and a plain producer's.
    for others in headers, None:
        cluster.result(cluster.send({**CHEAP, "id": "old", "batch": label}, "jobs.bulk", headers=others))
    second.write(*cheap("b"))

    assert (first.finish(), second.finish()) == (125, 0) and FENCED in first.stderr
    assert ids(cli("results", "--batch", label)) == ["a", "b"]


def test_a_record_that_lost_a_race_does_not_count(cluster, make_cli, label):
    cli = make_cli(cluster)
    assert ids(cli("submit", "--batch", label, "-", stdin=as_lines(cheap("a")))) == ["a"]
    last = batch_records(cluster, label)[-1]
    for rival in {"sender": "other"}, {"id": "other", "revision": 9}:
        cluster.send({**last, **rival, "size": 0}, "batches", key=f"7:default:{label}")
    assert ids(cli("results", "--batch", label)) == ["a"]


@pytest.mark.parametrize("size", [None, 2])
@pytest.mark.long
def test_a_batch_of_the_first_release_is_read_and_resumed(cluster, make_cli, label, size):
    cli, jobs = make_cli(cluster), [{**job, "batch": label} for job in cheap(*"abc")]
    cluster.kafka.create_topic(cluster.topic("batches"))
    record = {
        **{"v": 1, "id": "9f0c2a7be1d44c03", "tenant": "default", "label": label, "size": size},
        **{"jobs": {cluster.topic("jobs.bulk"): [0, 0]}, "results": {cluster.topic("results"): [0, 0]}},
    }
    cluster.send(record, "batches", key=f"7:default:{label}")
    for number, job in enumerate(jobs[:2]):
        cluster.result(
            cluster.send(job, "jobs.bulk", headers={"sandq-correlation": f"0123456789abcdef.{number}"})
        )

    assert ids(cli("results", "--batch", label)) == list("ab")
    assert ids(cli("submit", "--batch", label, "--resume", "-", stdin=as_lines(jobs))) == list("abc")
    assert ids(cli("results", "--batch", label, "--follow")) == list("abc")
    assert len(sent(cluster, label)) == 3


@pytest.mark.parametrize("sender", ["finished", "killed", "killed, with other labels"])
@pytest.mark.long
def test_a_batch_whose_job_topic_was_recreated_is_not_sent_again(
    make_cluster, make_cli, start, label, sender
):
    cluster = make_cluster(workers=0, partitions=1)
    cli, jobs = make_cli(cluster), [{**job, "batch": label} for job in cheap(*"ab")]
    first = start(cli, "submit", "-")
    first.write(*[{**CHEAP, "batch": "other"}] * ("other" in sender), *jobs)
    first.wait_results(2 + ("other" in sender))
    if sender == "finished":
        assert first.finish() == 0
    elif sender == "killed":  # Only the batch's record can then show that the topic is new.
        wait_until(lambda: "first_job" in batch_records(cluster, label)[-1], "the first job to be recorded")
        delete_records(cluster.kafka, cluster.topic("results"), 2)
    first.child.kill()
    cluster.dispatchers[0].stop()
    recreate(cluster, "jobs.bulk")
    cluster.submit_all([CHEAP] * 3, "jobs.bulk")

    done = cli("submit", "--batch", label, "--resume", "--no-wait", "-", stdin=as_lines(jobs))
    assert done.returncode == 125 and "cannot be resumed" in done.stderr
    assert sent(cluster, label) == []


@pytest.mark.parametrize("rival", ["resume", "map"])
@pytest.mark.long
def test_the_sdk_is_fenced_too(cluster, make_cli, label, rival):
    cli, jobs = make_cli(cluster), [{**EXPIRED, "id": name, "batch": label} for name in "abc"]
    with connect(cluster) as client:
        first = client.map(jobs, batch=label, window=1)
        assert next(first).id == "a"
        if rival == "map":
            assert [result.id for result in client.map([{**EXPIRED, "id": "x"}], batch=label)] == ["x"]
        else:
            assert ids(cli("submit", "--batch", label, "--resume", "-", stdin=as_lines(jobs))) == list("abc")
        with pytest.raises(sandq.BatchSuperseded, match=FENCED):
            list(first)
    assert ids(cli("results", "--batch", label, "--follow")) == (["x"] if rival == "map" else list("abc"))
    assert max(outcomes(cluster, label).values()) == 1


def test_the_sdk_fences_the_command_and_an_empty_map_is_a_batch(cluster, make_cli, start, label):
    cli = make_cli(cluster)
    first = start(cli, "submit", "--batch", label, "-")
    first.write(*cheap("old"))
    first.wait_results(1)
    with connect(cluster) as client:
        assert list(client.map([], batch=label)) == []
    assert first.finish() == 125
    assert ids(cli("results", "--batch", label, "--follow")) == []
