"""Live output and the life cycle of sessions, on NS.events and from `--stdio`."""

import os
import signal
import time
import uuid

import pytest

from harness import wait_until
from harness.daemons.service import event_bytes
from harness.jobs.samples import TRUE
from harness.system.resources import agent_of

RATE = 65536


@pytest.fixture(params=["kafka", "local"])
def front(request, local):
    return request.getfixturevalue("cluster") if request.param == "kafka" else local(events=True)


@pytest.fixture
def name():
    return uuid.uuid4().hex


def run_live(service, job):
    """The result, and all the events that it counts."""
    result = service.run({**job, "live_output": True})

    def all_there():
        return len(service.events(source=result["source"])) >= result["events"]

    wait_until(all_there, "the job's events")
    events = service.events(source=result["source"])
    assert [event["seq"] for event in events] == list(range(result["events"]))
    return result, events


def life_of(service, session, last):
    service.wait_event(session=session, type=last)
    return [event["type"] for event in service.events(session=session)]


@pytest.mark.core
def test_output_comes_while_the_job_runs(service, name):
    job = {"command": "echo out; echo err >&2; sleep 200", "id": name, "live_output": True}
    source = service.submit({**job, "limits": {"timeout_ms": 250_000}})

    service.wait_output(b"out\n", id=name)
    service.wait_output(b"err\n", "stderr", id=name)

    assert not service.results_so_far(source)
    service.run({"op": "cancel", "target": name})
    result = service.result(source).value
    assert (result["stdout"], result["stderr"], result["events"]) == ("out\n", "err\n", 2)
    for event in service.events(id=name):
        assert (event["source"], event["attempt"], event["tenant"]) == (result["source"], 1, "default")


def test_text_is_cut_between_characters(front):
    code = (
        "import os, time\n"
        "for byte in 'é€😀'.encode(): os.write(1, bytes([byte])); time.sleep(0.03)\n"
        "os.write(1, '€'.encode() * 50000)\n"
    )
    result, events = run_live(front, {"code": code})

    assert "".join(event["text"] for event in events) == result["stdout"] == "é€😀" + "€" * 50000
    assert len(events) > 3 and not any("base64" in event for event in events)


def test_bytes_that_are_not_text_come_exactly(front):
    result, events = run_live(front, {"command": r"printf 'a\377b\342\202'"})

    assert b"".join(map(event_bytes, events)) == b"a\xffb\xe2\x82"
    assert "".join(event["text"] for event in events) == result["stdout"] == "a\ufffdb\ufffd"


def test_output_is_live_past_what_the_result_keeps(front):
    result, events = run_live(front, {"command": "seq 20000", "limits": {"output_bytes": 100}})

    assert result["stdout_truncated"]
    assert "".join(event["text"] for event in events).split() == [str(n) for n in range(1, 20001)]


@pytest.mark.parametrize("kind", ["kafka", "local"])
def test_a_flood_is_bounded_and_what_is_dropped_is_said(make_cluster, local, kind):
    flags = {"event_bytes_per_second": RATE}
    service = make_cluster(workers=1, **flags) if kind == "kafka" else local(**flags)
    began = time.monotonic()
    result, events = run_live(service, {"command": "echo warning >&2; yes | head -c 30000000; echo last"})
    seconds = time.monotonic() - began

    assert sum(len(event["text"]) + 256 for event in events) < RATE * (seconds + 3)
    position = 0
    for event in (each for each in events if each["stream"] == "stdout"):
        assert event["offset"] == position + event.get("dropped_bytes", 0)
        position = event["offset"] + len(event["text"])
    assert position == result["stdout_bytes"] == 30_000_005
    assert service.live_output().endswith(b"last\n")
    assert service.live_output("stderr") == b"warning\n"


def test_events_are_keyed_and_labelled_like_results(cluster, name):
    headers = {"sandq-correlation": b"mine", "traceparent": b"00-trace"}
    job = {"command": "echo hi", "live_output": True, "batch": name}
    cluster.send({**job, "id": 7}, headers=headers)
    cluster.send({**job, "id": "in", "session": name}, headers=headers)
    wait_until(lambda: len(cluster.events(batch=name)) == 2, "both events")

    records = {each.value["id"]: each for each in cluster.event_records if each.value.get("batch") == name}
    assert (records[7].key, records["in"].key) == (b"7", name.encode())
    assert records[7].headers == {**headers, "sandq-id": b"7", "sandq-batch": name.encode()}
    cluster.run({"op": "session.destroy", "session": name})


def test_a_session_and_its_process_tell_their_life_in_order(front, name):
    def run(**job):
        return front.run({"session": name, "tenant": "t", **job})

    assert "events" not in run(command="echo quiet")
    process = run(op="process.start", command="echo hi; exit 3", live_output=True)["data"]["process"]
    exited = front.wait_event(session=name, type="process.exited")
    run(op="process.start", argv=["sleep", "200"])
    run(op="session.destroy")

    life = ["session.created", "output", "process.exited", "process.exited", "session.destroyed"]
    assert life_of(front, name, "session.destroyed") == life
    assert (exited["process"], exited["seq"], exited["exit_code"], exited["signal"]) == (process, 1, 3, None)
    assert {event["tenant"] for event in front.events(session=name)} == {"t"}


def test_a_session_that_is_refused_is_never_announced_and_one_that_expires_is(front, name):
    create = {"op": "session.create", "session": name}
    assert front.run({**create, "files": [{"path": "/usr/x", "content": ""}]})["status"] == "rejected"
    epoch = front.run({**create, "ttl_ms": 200})["data"]["epoch"]

    assert life_of(front, name, "session.expired") == ["session.created", "session.expired"]
    assert {event["epoch"] for event in front.events(session=name)} == {epoch}


def test_a_session_whose_sandbox_dies_is_lost(local):
    worker = local(events=True)
    worker.run({"op": "process.start", "session": "s", "argv": ["sleep", "234"]})
    [pid] = [pid for pid, command in worker.account.cgroup.processes().items() if command == ["sleep", "234"]]

    os.kill(agent_of(pid), signal.SIGKILL)

    assert life_of(worker, "s", "session.lost") == ["session.created", "process.exited", "session.lost"]


@pytest.mark.parametrize("end", ["kill", "stop"])
@pytest.mark.long
def test_the_sessions_of_the_last_worker_are_lost_with_it(make_cluster, end):
    cluster = make_cluster(workers=1, partitions=1, lease_ms=2000)
    cluster.run({**TRUE, "session": "s/é", "tenant": "t"})
    created = cluster.wait_event(type="session.created")

    getattr(cluster.workers[0], end)()

    lost = cluster.wait_event(type="session.lost")
    assert {**lost, "type": "", "at": ""} == {**created, "type": "", "at": ""}
    wait_until(lambda: not cluster.redis.keys(f"{cluster.namespace}:job:*"), "Redis to forget the notice")
    cluster.catch_up_on_events()
    assert [record.key for record in cluster.event_records] == ["s/é".encode()] * 2


def test_a_local_worker_prints_no_event_that_was_not_asked_for(local):
    worker = local()
    worker.run({"op": "process.start", "session": "s", "command": "echo quiet"})
    worker.run({"session": "s", "command": "echo live", "live_output": True})
    worker.run({"op": "session.destroy", "session": "s"})
    assert [(event["type"], event["text"]) for event in worker.events()] == [("output", "live\n")]


def test_results_flow_while_kafka_refuses_events(make_cluster):
    cluster = make_cluster(dispatchers=0, workers=0)
    cluster.kafka.create_topic(cluster.topic("events"), config={"max.message.bytes": "100"})
    cluster.start(dispatchers=1, workers=1)

    jobs = [{"command": "seq 100000", "live_output": True, "session": "s"}] * 3
    assert [result["status"] for result in cluster.run_all(jobs)] == ["ok"] * 3
    cluster.workers[0].wait_logged("dropping events")
    assert cluster.workers[0].stop() == 0
    wait_until(lambda: not cluster.redis.keys(f"{cluster.namespace}:job:*"), "session.lost to be given up")
    cluster.catch_up()
    assert len(cluster.records) == 3
