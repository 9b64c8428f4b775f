"""Topics get the replicas that the guarantees need, and one that lacks them is named."""

import re
from contextlib import closing

import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

from harness import TIMEOUT, wait_until
from harness.clients import sdk
from harness.daemons.metrics import Metrics
from harness.jobs.samples import TRUE, count_in
from harness.servers.kafka_cluster import KafkaCluster


@pytest.fixture(scope="module")
def three():
    with closing(KafkaCluster()) as brokers:
        yield brokers


def safety(three, cluster, name):
    """The topic's replicas, and its min.insync.replicas."""
    topic = cluster.topic(name)
    (replicas,) = {len(partition.replicas) for partition in three.partitions(topic)}

    def settings():
        (answer,) = cluster.kafka.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return not answer.exception(TIMEOUT) and answer.result()  # a broker may not know the topic yet

    return replicas, int(wait_until(settings, "the topic's settings")["min.insync.replicas"].value)


def weaknesses(cluster):
    def listed():
        found = cluster.status()["weak_topics"]
        return {
            (each["topic"].removeprefix(cluster.topic("")), each["setting"], each["value"])
            for each in found
            if each["topic"].startswith(cluster.namespace)
        }

    return wait_until(listed, "a weak topic")


@pytest.mark.long
def test_status_and_the_metrics_name_weak_topics(make_cluster, make_cli):
    cluster = make_cluster(dispatchers=0, workers=0)
    cluster.kafka.create_topic(cluster.topic("jobs"), config={"unclean.leader.election.enable": "true"})
    cluster.kafka.create_topic(cluster.topic("jobs.bulk"), config={"cleanup.policy": "compact,delete"})
    cluster.start(dispatchers=1, workers=0)

    names = ("jobs", "jobs.bulk", "control", "results", "events", "results-inboxes")
    assert weaknesses(cluster) == {
        *((name, "replication.factor", "1") for name in names),
        ("jobs", "unclean.leader.election.enable", "true"),
        ("jobs.bulk", "cleanup.policy", "compact,delete"),
    }
    metrics = Metrics(cluster.dispatchers)
    metrics.check()
    assert metrics.total("topic_weak", topic=cluster.topic("jobs")) == 2
    assert metrics.total("weak_topic_settings") == metrics.total("topic_weak")
    shown = re.findall(r"^weak topics +(.*)$", make_cli(cluster)("status").stdout, re.MULTILINE)
    assert shown[0].startswith(
        f"replication.factor is 1 and should be 3: {', '.join(map(cluster.topic, names))}"
    )
    assert shown[1] == f"unclean.leader.election.enable is true and should be false: {cluster.topic('jobs')}"


@pytest.mark.slow
@pytest.mark.parametrize("creator", ["dispatcher", "worker", "sandq", "sdk"])
def test_on_three_brokers_every_program_creates_three_replicas(three, make_cluster, make_cli, creator):
    cluster = make_cluster(int(creator == "dispatcher"), int(creator == "worker"), three.address)
    if creator == "sandq":
        make_cli(cluster)("submit", "--no-wait", "--batch", "b", "-", stdin='{"argv":["true"]}\n')
    elif creator == "sdk":
        with sdk.connect(cluster) as client:
            client.submit(TRUE)
            wait_until(lambda: cluster.topic("events") in cluster.kafka.topics(), "the topics")
    names = [
        "jobs",
        "jobs.bulk",
        "control",
        "results",
        "events",
        *(["batches"] if creator == "sandq" else []),
    ]
    assert {name: safety(three, cluster, name) for name in names} == dict.fromkeys(names, (3, 2))


@pytest.mark.slow
def test_on_three_brokers_only_the_topics_that_someone_made_weak_are_named(three, make_cluster):
    cluster = make_cluster(0, 0, three.address)
    made = [NewTopic(cluster.topic("jobs"), 2, 1), NewTopic(cluster.topic("results"), 2, 3)]
    for creation in cluster.kafka.admin.create_topics(made).values():
        creation.result(TIMEOUT)
    cluster.start(dispatchers=1, workers=0)
    assert weaknesses(cluster) == {
        ("jobs", "replication.factor", "1"),
        ("results", "min.insync.replicas", "1"),
    }


@pytest.mark.slow
def test_the_operator_may_choose_fewer_replicas(three, make_cluster):
    assert safety(three, make_cluster(1, 0, three.address, replication_factor=2), "jobs") == (2, 1)


@pytest.mark.slow
def test_no_job_goes_with_a_broker_and_topics_made_meanwhile_get_three_replicas(three, make_cluster):
    cluster = make_cluster(0, 1, three.address, partitions=1)
    sources = cluster.submit_all([count_in("s")] * 5)
    leader = three.partitions(cluster.topic("jobs"))[0].leader

    three.nodes[leader].kill()
    try:
        three.wait_serving(*set(three.nodes) - {leader})
        cluster.add_dispatcher()
        assert [result["stdout"] for result in cluster.values(sources)] == [f"{n + 1}\n" for n in range(5)]
        assert safety(three, make_cluster(1, 0, three.address), "jobs") == (3, 2)
    finally:
        three.nodes[leader].start()
        three.wait_serving(*three.nodes)
