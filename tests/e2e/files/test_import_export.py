"""file.import and file.export."""

import base64
import hashlib
from contextlib import closing
from pathlib import PurePosixPath

import pytest

from harness import MIB, wait_until
from harness.daemons.queue_state import wait_admitted
from harness.jobs.sessions import Workspace


@pytest.fixture
def space(cleanup, any_sandbox):
    return cleanup.closing(Workspace(any_sandbox))


@pytest.fixture
def stored(cleanup, local, tmp_path):
    """A session on a worker that has a blob store."""
    return cleanup.closing(Workspace(local(blobs=f"file://{tmp_path}")))


def attachment(identifier, name="in.txt", content="text"):
    return {"id": identifier, "name": name, "content": content}


def exporting(space, *names, scope="run", **fields):
    return {"scope": space.name + scope, "paths": [f"/workspace/{name}" for name in names], **fields}


def export(space, *names, **fields):
    return space.ok("file.export", **exporting(space, *names, **fields))


def refused_export(space, *names, **fields):
    return space.refusal("file.export", **exporting(space, *names, **fields))


@pytest.mark.core
def test_a_run_imports_works_and_exports(service):
    with closing(Workspace(service)) as space:
        scope = space.name
        data = space.ok("file.import", scope=scope, attachments=[attachment("a"), attachment(7, content="7")])
        assert data == {
            "items": [
                {"id": "a", "path": f"/workspace/inbox/{scope}/a/in.txt", "size": 4},
                {"id": 7, "path": f"/workspace/inbox/{scope}/7/in.txt", "size": 1},
            ],
            "outbox": f"/workspace/outbox/{scope}",
        }
        path = data["outbox"] + "/Out.CSV"
        space.shell(f"cat inbox/*/*/in.txt >{path}")
        data = space.ok("file.export", scope=scope, paths=[path])
        assert data["items"][0].pop("id")
        item = {"name": "Out.CSV", "path": path, "size": 5, "sha256": hashlib.sha256(b"7text").hexdigest()}
        item |= {"media_type": "text/csv", "content_base64": base64.b64encode(b"7text").decode()}
        assert data == {"items": [item], "duplicates": [], "warning": None}
        assert space.ok("file.stat", path=path) == {"exists": False}


def test_any_scope_id_and_name_gets_a_place_of_its_own_in_the_inbox(space):
    texts = ["..", ".", "../../x", "a/b", "a_b", "-rf", "a\0b", "é" * 120, "\n", "..\\x"]
    folders = set()
    for scope in texts:
        attachments = [attachment(text, text, text) for text in ["", *texts, "n" * 1000]]
        data = space.ok("file.import", scope=scope, attachments=attachments)
        for item in data["items"]:
            path = PurePosixPath(item["path"])
            assert str(path.parents[2]) == "/workspace/inbox" and ".." not in path.parts
            folders.add(path.parent)
        assert space.read(data["items"][3]["path"]) == b"../../x"
    assert len(folders) == int(space.shell("find inbox -type f -printf x | wc -c")) == 120


def test_importing_an_id_again_changes_nothing(space):
    first = space.ok("file.import", scope=space.name, attachments=[attachment("a"), attachment("a", "b", "")])
    assert first["items"][0] == first["items"][1]
    space.shell("echo changed | tee inbox/*/a/in.txt")
    again = space.ok("file.import", scope=space.name, attachments=[attachment("a", "other", "other!")])
    assert again["items"] == first["items"][:1]
    assert space.shell("cat inbox/*/*/*") == "changed\n"


def test_an_import_that_fails_leaves_none_of_its_attachments(any_sandbox):
    with closing(Workspace(any_sandbox, limits={"disk_mib": 1})) as space:
        space.shell("head -c 600000 /dev/zero >filler")
        attachments = [attachment("small"), attachment("large", content="x" * 600_000)]
        assert space.code("file.import", scope=space.name, attachments=attachments) == "no_space"
        assert space.shell("find inbox -mindepth 2; rm filler") == ""
        items = space.ok("file.import", scope=space.name, attachments=attachments)["items"]
        assert [len(space.read(item["path"])) for item in items] == [4, 600_000]


def test_any_refusal_leaves_every_file_and_counts_none(space):
    space.shell("echo a >a; mkdir d; mkfifo p; ln -s a l; truncate -s 2M large; truncate -s 1T huge")
    for name, code in [
        *((name, "invalid_job") for name in "dpl"),
        ("x", "not_found"),
        ("large", "too_large"),
    ]:
        error = refused_export(space, "a", name)
        assert (error["code"], error["field"]) == (code, "paths.1")
    error = refused_export(space, "a", "large", "huge")
    assert (error["code"], error["details"].pop("path")) == ("limit_exceeded", "/workspace/huge")
    limit = 10 * MIB
    assert error["details"] == {
        "limit_type": "file_bytes",
        "limit": limit,
        "actual": 2**40,
        "remaining": limit,
    }
    assert [item["name"] for item in export(space, "a")["items"]] == ["a"]


def test_a_duplicate_has_the_same_scope_path_and_digest(space):
    space.shell("echo same | tee a >b")
    assert len(export(space, "a", remove=False)["items"]) == 1
    assert len(export(space, "a", scope="other", remove=False)["items"]) == 1
    data = export(space, "a", "b")
    assert (data["duplicates"], [item["name"] for item in data["items"]]) == (["/workspace/a"], ["b"])
    assert space.shell("ls; echo new >a") == ""
    assert export(space, "a")["duplicates"] == []


def test_a_scope_takes_a_hundred_files(space):
    space.shell("touch $(seq 101)")
    for first in range(1, 100, 20):
        export(space, *range(first, min(first + 20, 100)), remove=False)
    details = refused_export(space, 1, 100, 101)["details"]
    assert details.pop("path") == "/workspace/101"
    assert details == {"limit_type": "scope_files", "limit": 100, "actual": 101, "remaining": 1}
    assert len(export(space, 1, 100)["items"]) == len(export(space, 101, scope="other")["items"]) == 1


def test_a_scope_takes_fifty_mebibytes(stored):
    stored.shell("truncate -s 10M 1 2 3 4 5; printf x >last")
    export(stored, 1, 2, 3, 4)
    details = refused_export(stored, 5, "last")["details"]
    assert details.pop("path") == "/workspace/last"
    limit = 50 * MIB
    assert details == {
        "limit_type": "scope_bytes",
        "limit": limit,
        "actual": limit + 1,
        "remaining": 10 * MIB,
    }
    assert "blob" in export(stored, 5)["items"][0]


@pytest.mark.long
def test_ten_mebibytes_arrive_whole_through_kafka(make_cluster, tmp_path):
    cluster = make_cluster(workers=1, blobs=f"file://{tmp_path}")
    with closing(Workspace(cluster)) as space:
        made = "head -c 10M /dev/urandom >a; head -c 500K a >b; tail -c 500K a >c; : >d; sha256sum a b c d"
        digests = space.shell(made).split()[::2]
        items = export(space, *"abcd")["items"]
        assert ["blob" in item for item in items] == [True, False, True, False]
        for item, digest in zip(items, digests, strict=True):
            content = space.blob(item["blob"]) if "blob" in item else base64.b64decode(item["content_base64"])
            assert hashlib.sha256(content).hexdigest() == item["sha256"] == digest
        assert space.shell("ls") == ""


def test_a_file_that_cannot_be_removed_is_delivered_with_a_warning(space):
    space.shell("mkdir d; touch d/f; chmod 555 d")
    data = export(space, "d/f")
    assert len(data["items"]) == 1 and "/workspace/d/f was not removed" in data["warning"]


def test_files_stay_and_do_not_count_if_kafka_refuses_the_result(make_cluster):
    cluster = make_cluster(dispatchers=0, workers=0)
    cluster.kafka.create_topic(cluster.topic("results"), config={"max.message.bytes": "5000"})
    cluster.start(dispatchers=1, workers=1)
    with closing(Workspace(cluster)) as space:
        space.shell("echo a >a; head -c 9000 /dev/urandom >b")
        assert space.run("file.export", **exporting(space, "a", "b"))["status"] == "error"
        assert space.shell("ls") == "a\nb\n"
        data = export(space, "a")
        assert len(data["items"]) == 1 and "not delivered" in data["warning"]


def test_a_local_worker_removes_the_files_of_its_last_job(local, tmp_path):
    names = [str(number) for number in range(20)]
    for name in names:
        (tmp_path / name).touch()
    worker = local(mount=f"{tmp_path}:/workspace")
    space = Workspace(worker)
    worker.submit({"op": "file.export", "session": space.name, **exporting(space, *names)})
    assert (worker.finish(), list(tmp_path.iterdir())) == (0, [])


def is_in_redis(cluster, text):
    hashes = [key for key in cluster.keys() if cluster.redis.type(key) == b"hash"]
    return any(text in value for key in hashes for value in cluster.redis.hvals(key))


def test_a_file_that_changes_before_the_result_is_safe_stays(make_cluster, private_kafka, tmp_path):
    volume = tmp_path / "volume"
    volume.mkdir()
    volume.chmod(0o777)
    for name in ("a", "b", "c"):
        (volume / name).write_text("exported")
    cluster = make_cluster(workers=1, kafka=private_kafka.address, mount=f"{volume}:/workspace")
    with closing(Workspace(cluster)) as space:
        wait = {
            "command": "touch started; until [ -e go ]; do sleep 0.02; done",
            "limits": {"timeout_ms": 200_000},
        }
        jobs = [wait, {"op": "file.export", "id": "<export-0>", **exporting(space, "a", "b")}]
        _, source = cluster.submit_all({**job, "session": space.name} for job in jobs)
        wait_admitted(cluster, "export", 1)
        wait_until((volume / "started").exists, "the first job to start")
        private_kafka.process.freeze()
        (volume / "go").touch()
        wait_until(lambda: is_in_redis(cluster, b"ZXhwb3J0ZWQ="), "the export's result to be recorded")
        (volume / "a").write_text("EXPORTED")
        assert (volume / "b").exists()
        private_kafka.process.resume()
        assert cluster.result(source).value["data"]["warning"] is None
        assert (
            export(space, "c")["warning"] == "/workspace/a was not removed: it changed after it was exported."
        )
        assert (volume / "a").exists() and not (volume / "b").exists()
        assert export(space, "a")["warning"] is None
