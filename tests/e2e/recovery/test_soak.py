"""Memory grows with neither the backlog nor history. `tests/run --soak` runs these, and prints figures."""

import json
import subprocess
from collections import Counter

import pytest

from harness import TIMEOUT, HeldJob, wait_until
from harness.daemons.kafka_client import Outgoing
from harness.jobs.samples import as_lines
from harness.system.resources import descriptors, memory

pytestmark = pytest.mark.soak

WINDOW_JOBS, PARTITIONS = 256, 4
ROUNDS, JOBS_A_ROUND, SESSIONS_A_ROUND = 10, 10_000, 500


def mib(size):
    return f"{size / (1 << 20):.2f} MiB"


def redis_memory(redis):
    return redis.client.info("memory")["used_memory"]


def jobs_in_redis(cluster):
    return sum(":job:" in key for key in cluster.keys())


def memory_with_backlog(make_cluster, redis, count):
    redis.client.flushall()
    cluster = make_cluster(workers=1, slots=1, partitions=PARTITIONS, redis=redis.address)
    held = HeldJob(cluster)
    source = held.start()
    job = json.dumps({"code": "print(1)" + " " * 400}).encode()
    for _ in range(count // 10_000):
        cluster.kafka.produce([Outgoing(cluster.topic("jobs.bulk"), job)] * 10_000)
    wait_until(lambda: jobs_in_redis(cluster) > WINDOW_JOBS * PARTITIONS, "the windows to fill")

    # Each answer takes the dispatcher round its loop, so it has had every chance to read on.
    for _ in range(200):
        cluster.result(cluster.send({"op": "cluster.status"}, "control"))
    assert not cluster.results_so_far(source)
    sizes = memory(cluster.dispatchers[0].pid, "RssAnon"), redis_memory(redis)
    for daemon in cluster.daemons:
        daemon.kill()
    print(f"\n{count} jobs waiting: dispatcher {mib(sizes[0])}, Redis {mib(sizes[1])}")
    return sizes


def test_a_backlog_stays_in_kafka(make_cluster, private_redis):
    small = memory_with_backlog(make_cluster, private_redis, 100_000)
    large = memory_with_backlog(make_cluster, private_redis, 1_000_000)
    assert large == pytest.approx(small, rel=0.2)


def one_round(number):
    """Mostly cheap jobs, some of each way to end, and sessions that are destroyed, killed or expire."""
    odd_ones = [
        {"code": "print('x' * 300000)"},
        {"command": "sleep 9", "limits": {"timeout_ms": 20}},
        {"command": "cat a", "files": [{"path": "a", "content": "a"}], "collect": ["*"], "live_output": True},
        {"unknown": 1},
        {"command": "true", "deadline": "2001-01-01T00:00:00Z"},
    ]
    jobs = []
    for index in range(SESSIONS_A_ROUND):
        steps = [
            {"op": "session.create", "ttl_ms": 200},
            {"op": "file.write", "path": "a", "content": "a"},
            {"op": "process.start", "argv": ["cat"]},
            {"command": "cat a"},
            {"op": ["session.destroy", "session.kill", "session.get"][index % 3]},
        ]
        jobs += [{**step, "session": f"{number}-{index}"} for step in steps]
        jobs += [odd_ones[index % len(odd_ones)]]
        jobs += [{"argv": ["true"]}] * (JOBS_A_ROUND // SESSIONS_A_ROUND - len(steps) - 1)
    return jobs


def submit(cli, jobs):
    lines = as_lines(jobs).encode()
    done = subprocess.run(
        cli.command("submit", "-"),
        input=lines,
        env=cli.env,
        capture_output=True,
        timeout=20 * TIMEOUT,
        check=True,
    )
    statuses = Counter(json.loads(line)["status"] for line in done.stdout.splitlines())
    assert statuses.total() == len(jobs) and not statuses["error"] and statuses["ok"] > 0.85 * len(jobs), (
        statuses
    )


def resources_held(cluster):
    def is_at_rest():
        has_sandboxes = any(worker.pids_named("sandq-agent") for worker in cluster.workers)
        return not has_sandboxes and not any(":job:" in key or ":session:" in key for key in cluster.keys())

    wait_until(is_at_rest, "the last session to expire")
    pids = {daemon.name: daemon.pid for daemon in cluster.daemons}
    pids |= {f"{worker.name}'s helper": worker.pids_named("sandq-helper")[0] for worker in cluster.workers}
    return {name: (memory(pid, "RssAnon"), descriptors(pid, sockets_too=False)) for name, pid in pids.items()}


def test_nothing_grows_with_history(make_cluster, make_cli, private_redis):
    cluster = make_cluster(redis=private_redis.address, partitions=PARTITIONS)
    cli = make_cli(cluster)
    history = []
    for number in range(1, ROUNDS + 1):
        submit(cli, one_round(number))
        history.append((resources_held(cluster), set(cluster.keys())))
        figures = ", ".join(
            f"{name} {mib(size)} and {count} fds" for name, (size, count) in history[-1][0].items()
        )
        print(f"\n{number * JOBS_A_ROUND} jobs: {figures}, Redis {mib(redis_memory(private_redis))}", end="")

    # The first rounds bring each heap to its working size.
    (early, early_keys), (late, late_keys) = history[2], history[-1]
    for name, (size, count) in late.items():
        assert size < 1.1 * early[name][0] + (1 << 20) and count <= early[name][1], name
    sizes = {key: cluster.redis.memory_usage(key, samples=0) for key in late_keys}
    print(f"\n{len(late_keys)} keys; the largest: {Counter(sizes).most_common(4)}")
    assert late_keys <= early_keys
    assert {key.split(":")[1] for key, size in sizes.items() if size > 16384} - {"history"} == {
        "ended",
        "ended-at",
    }
    assert cluster.redis.zcard(f"{cluster.namespace}:history") <= 181
    assert cluster.redis.hlen(f"{cluster.namespace}:ended") == ROUNDS * SESSIONS_A_ROUND
