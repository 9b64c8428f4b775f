"""Files that travel by blob or by URL, and collected ones that do not fit a record."""

import base64
import hashlib
import shutil
from contextlib import closing

import pytest

from harness import wait_until
from harness.jobs.sessions import Workspace, encoded
from harness.network.web import Site, Stall, page
from harness.system.resources import peak_memory


@pytest.fixture
def worker(any_runtime, tmp_path):
    return any_runtime(blobs=f"file://{tmp_path}/blobs", max_blob_mib=4)


@pytest.fixture
def space(cleanup, worker):
    return cleanup.closing(Workspace(worker))


def assert_every_operation_takes(space, content):
    space.ok("file.write", path="written", **content)
    space.ok("file.write", path="written", append=True, **content)
    space.ok("mount.add", path="/mnt/b", files=[{"path": "f", **content}])
    space.ok("file.import", scope="s", attachments=[{"id": "i", "name": "f", **content}])
    assert (
        space.shell("cat written /mnt/b/f inbox/s/i/f given", files=[{"path": "given", **content}])
        == "text" * 5
    )


@pytest.mark.core
def test_every_operation_takes_a_blob(space):
    assert_every_operation_takes(
        space, {"blob": space.ok("blob.put", content_base64=encoded(b"text"))["blob"]}
    )
    files = [{"path": "a", "content": ""}, {"path": "b", "blob": "sha256:" + "0" * 64}]
    error = space.refusal("mount.add", path="/mnt/half", files=files)
    assert (error["code"], error["field"], space.shell("ls /mnt")) == ("not_found", "files.1.blob", "b\n")


def test_every_operation_takes_a_url(cleanup, local):
    site = cleanup.closing(Site())
    with closing(Workspace(local(fetch_host=site.host, fetch_private="127.0.0.1"))) as space:
        assert_every_operation_takes(space, {"url": site.url("/f", page(b"text"))})


@pytest.mark.parametrize("op", ["file.write", "mount.add", "file.import"])
def test_cancelling_a_stalled_download_leaves_nothing(cleanup, local, op):
    site, stall = cleanup.closing(Site()), Stall()
    worker = local(fetch_host=site.host, fetch_private="127.0.0.1")
    contents = {"a": {"content": ""}, "b": {"url": site.url("/f", stall)}}
    attachments = [{"id": name, "name": name, **content} for name, content in contents.items()]
    fields = {
        "file.write": {"path": "b", **contents["b"]},
        "mount.add": {"path": "/mnt/b", "files": [{"path": name, **each} for name, each in contents.items()]},
        "file.import": {"scope": "s", "attachments": attachments},
    }
    with closing(Workspace(worker)) as space:
        source = worker.submit({"op": op, "id": "stalled", "session": space.name, **fields[op]})
        wait_until(stall.reached.is_set, "the download to start")
        worker.run({"op": "cancel", "target": "stalled"})
        assert worker.result(source).value["status"] == "cancelled"
        assert space.shell("find . -type f; ls /mnt") == ""


def test_a_file_or_a_range_is_read_to_a_blob(space):
    space.shell("seq 300000 >f; : >empty; truncate -s 1T huge")
    whole = "".join(f"{n}\n" for n in range(1, 300_001)).encode()
    for fields, content in [
        ({"path": "f"}, whole),
        ({"path": "f", "offset": 2, "length": 4}, whole[2:6]),
        ({"path": "empty"}, b""),
    ]:
        digest = hashlib.sha256(content).hexdigest()
        data = space.ok("file.read", to_blob=True, **fields)
        assert data == {"blob": f"sha256:{digest}", "size": len(content), "sha256": digest}
        assert space.blob(data["blob"]) == content
    assert space.code("file.read", path="huge", to_blob=True) == "too_large"


def test_reading_to_a_blob_needs_a_store(root_sandbox):
    with closing(Workspace(root_sandbox)) as space:
        error = space.refusal("file.read", path="f", to_blob=True)
        assert (error["code"], error["field"]) == ("not_allowed", "to_blob")


def test_collected_files_that_do_not_fit_go_to_the_store(worker, space):
    command = "seq 400000 >a; head -c 400K a >b; tail -c 200K a >c; echo d >d; head -c 5M /dev/zero >e"
    command += "; cp a \"$(printf 'f\\377')\"; head -c 250000 a; head -c 200000 a >&2"
    result = worker.run({"command": command, "collect": ["*"]})
    forms = [(file.keys() - {"path", "size", "sha256"}).pop() for file in result["files"]]
    assert forms == ["blob", "blob", "content_base64", "content_base64", "omitted", "blob"]
    assert len(result["stdout"]) == 250_000
    for file in result["files"][:4]:
        content = space.blob(file["blob"]) if "blob" in file else base64.b64decode(file["content_base64"])
        assert (len(content), hashlib.sha256(content).hexdigest()) == (file["size"], file["sha256"])


def test_a_store_that_fails_costs_the_files_and_not_the_result(local, tmp_path):
    worker = local(blobs=f"file://{tmp_path}/blobs")
    assert worker.run({"command": "true"})["status"] == "ok"
    shutil.rmtree(tmp_path / "blobs")
    (tmp_path / "blobs").touch()
    result = worker.run({"command": "seq 400000 >a; echo done", "collect": ["a"]})
    assert (result["status"], result["stdout"], result["files"][0]["omitted"]) == (
        "ok",
        "done\n",
        "too_large",
    )


@pytest.mark.slow
def test_two_hundred_mebibytes_never_sit_in_the_workers_memory(local, monkeypatch, tmp_path):
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=4")  # or it would hold on to what is freed
    worker = local(blobs=f"file://{tmp_path}/blobs")
    with closing(Workspace(worker, limits={"disk_mib": 450})) as space:
        space.shell("yes 0123456789 | head -c 200M >out")
        before = peak_memory(worker.worker.pid)
        blob = space.ok("file.read", path="out", to_blob=True)["blob"]
        assert space.ok("file.write", path="in", blob=blob) == {"size": 200 << 20}
        result = space.run("exec", command="cmp in out", collect=["in"])
        assert (result["status"], result["files"][0]["blob"]) == ("ok", blob)
        assert peak_memory(worker.worker.pid) - before < 60 << 20
    shutil.rmtree(tmp_path / "blobs")
