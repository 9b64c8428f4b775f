"""S3 credentials that change, with session tokens from a real server's STS."""

import base64
import hashlib
import json
import os
from datetime import datetime, timedelta, timezone

import pytest

from harness import MIB, wait_until
from harness.network.relay import Relay
from harness.network.web import Site, page
from harness.servers.blob_stores import ACCESS_KEY, SECRET_KEY, BucketStore

pytestmark = pytest.mark.long

PUT = {"op": "blob.put", "content_base64": base64.b64encode(b"x").decode()}
REVOKED = {"Version": 1, "AccessKeyId": "revoked", "SecretAccessKey": "hunter2"}


@pytest.fixture
def bucket(s3_server):
    """The flags of a store, without keys."""
    return {name: value for name, value in BucketStore(s3_server).flags.items() if not name.endswith("_key")}


class Command:
    """A command that prints a file, counts its runs, and does not end while `hold` exists."""

    def __init__(self, folder):
        self.output, self.hold, self._runs = folder / "output", folder / "hold", folder / "runs"
        self._runs.touch()
        self.text = (
            f"cd {folder}; echo >>runs; while [ -e hold ]; do sleep 0.05; done; tee /dev/stderr <output"
        )

    def prints(self, credentials):
        replace(self.output, json.dumps(credentials))

    @property
    def runs(self):
        return self._runs.stat().st_size


def replace(path, text, encoding="utf-8"):
    path.with_suffix(".new").write_text(text, encoding)
    path.with_suffix(".new").rename(path)


def expiring(credentials, seconds):
    return credentials | {"Expiration": (datetime.now(timezone.utc) + timedelta(seconds=seconds)).isoformat()}


def as_profile(credentials):
    names = {
        "AccessKeyId": "aws_access_key_id",
        "SecretAccessKey": "aws_secret_access_key",
        "SessionToken": "aws_session_token",
    }
    lines = [f"{names[name]} = {value}" for name, value in credentials.items() if name in names]
    return "\r\n".join(["[default]", "aws_access_key_id = other", "[jobs]", *lines, ""])


def failure(worker):
    result = worker.run(PUT)
    assert (result["status"], result["error"]["code"]) == ("error", "runtime_failure")
    return result["error"]["message"]


@pytest.mark.parametrize(("form", "encoding"), [(json.dumps, "utf-16"), (as_profile, "utf-8-sig")])
def test_a_file_is_read_again_and_a_bad_one_costs_no_good_keys(
    s3_server, bucket, local, tmp_path, form, encoding
):
    path = tmp_path / "credentials"
    worker = local(**bucket, s3_credentials_file=path, s3_profile="jobs")
    assert f"{path}: No such file" in failure(worker)
    replace(path, form(REVOKED))
    assert "InvalidAccessKeyId" in failure(worker)
    replace(path, form(s3_server.temporary_credentials()), encoding)
    assert worker.run(PUT)["status"] == "ok"
    for text in ("", '{"SecretAccessKey": hunter2', json.dumps(expiring(REVOKED, -1))):
        replace(path, text)
        assert worker.run(PUT)["status"] == "ok"


def test_the_files_of_the_secrets_are_read_again(s3_server, bucket, local, tmp_path):
    files = {"AccessKeyId": "access_key", "SecretAccessKey": "secret_key", "SessionToken": "session_token"}

    def save(credentials):
        for member, name in files.items():
            replace(tmp_path / name, credentials.get(member, "old") + "\n")

    save(REVOKED)
    worker = local(**bucket, **{f"s3_{name}_file": tmp_path / name for name in files.values()})
    assert "HTTP 40" in failure(worker)
    save(s3_server.temporary_credentials())
    assert worker.run(PUT)["status"] == "ok"
    (tmp_path / "secret_key").unlink()
    assert worker.run(PUT)["status"] == "ok"


def test_sandq_hands_a_secrets_file_to_its_local_worker(bucket, local_cli, tmp_path):
    (tmp_path / "secret").write_text(SECRET_KEY)
    flags = bucket | {"s3_access_key": ACCESS_KEY, "s3_secret_key_file": tmp_path / "secret"}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    assert local_cli("--local", "submit", *words, "-", stdin=json.dumps(PUT)).results[0]["status"] == "ok"


def test_a_command_runs_once_for_all_and_holds_up_no_other_job(
    s3_server, bucket, local, tmp_path, monkeypatch
):
    monkeypatch.setenv("VAULT_TOKEN", "hunter2")
    command, credentials = Command(tmp_path), s3_server.temporary_credentials()
    command.prints(credentials)
    command.hold.touch()
    worker = local(**bucket, s3_credentials_command=f'[ "$VAULT_TOKEN" ] && {command.text}', slots=8)
    waiting = [worker.submit(PUT | {"id": f"put-{index}"}) for index in range(6)]
    wait_until(lambda: command.runs, "the command")
    worker.run({"op": "cancel", "target": "put-0"})
    assert worker.result(waiting[0]).value["status"] == "cancelled"
    assert worker.run({"command": "true"})["status"] == "ok"

    command.hold.unlink()
    assert [result["status"] for result in worker.values(waiting[1:])] == ["ok"] * 5
    assert command.runs == 1
    seen = worker.run({"command": "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline"})["stdout"]
    assert "PATH=" in seen
    for secret in ("hunter2", credentials["SecretAccessKey"], credentials["SessionToken"]):
        assert secret not in seen + worker.logs()["worker"]


def test_a_command_runs_again_before_the_expiry_and_may_fail_until_then(s3_server, bucket, local, tmp_path):
    command = Command(tmp_path)
    worker = local(**bucket, s3_credentials_command=command.text)
    command.prints(expiring(s3_server.temporary_credentials(), 6))
    assert worker.run(PUT)["status"] == "ok"
    command.output.unlink()
    results = []

    def fails():
        results.append((worker.run(PUT), command.runs))
        return results[-1][0]["status"] != "ok"

    wait_until(fails, "the expiry")
    assert "s3-credentials-command: it exited with" in results[-1][0]["error"]["message"]
    assert results[-2][1] > 1 and "using the last ones" in worker.logs()["worker"]
    command.prints(expiring(REVOKED, -1))
    assert "its credentials expired at" in failure(worker)
    command.prints(s3_server.temporary_credentials())
    assert worker.run(PUT)["status"] == "ok"


def test_a_large_upload_goes_on_with_new_keys_after_a_refusal(s3_server, bucket, local, cleanup, tmp_path):
    command, relay = Command(tmp_path), Relay(s3_server.port)
    cleanup.callback(relay.cut)
    command.prints(REVOKED)
    request = relay.set_breakpoint(b"PUT /")
    worker = local(**bucket | {"s3_endpoint": f"http://{relay.address}"}, s3_credentials_command=command.text)
    job = {"command": f"head -c {3 * MIB} /dev/zero >out", "collect": ["out"]}
    source = worker.submit(job)
    wait_until(request.hit.is_set, "the upload")
    command.prints(s3_server.temporary_credentials())
    relay.restore()
    (file,) = worker.result(source).value["files"]
    assert file["blob"] == "sha256:" + hashlib.sha256(bytes(3 * MIB)).hexdigest()
    assert worker.run({"command": "wc -c", "stdin_blob": file["blob"]})["stdout"] == f"{3 * MIB}\n"


def test_amazons_answer_to_an_expired_token_is_a_refusal(cleanup, local, tmp_path):
    server, command = cleanup.closing(Site()), Command(tmp_path)
    command.prints(REVOKED | {"SessionToken": "old"})

    def answer(request):
        is_refused = request.command == "PUT" and request.headers["x-amz-security-token"] == "old"
        if is_refused:
            command.prints(REVOKED | {"SessionToken": "new"})
        page(*((b"<Code>ExpiredToken</Code>", 400) if is_refused else (b"<ListBucketResult/>", 200)))(request)

    server.routes["*"] = answer
    worker = local(blobs="s3://b", s3_endpoint=f"http://{server.host}", s3_credentials_command=command.text)
    assert worker.run(PUT)["status"] == "ok" and command.runs == 2


def test_a_worker_that_stops_ends_its_command(bucket, local, tmp_path):
    pid = tmp_path / "pid"
    worker = local(**bucket, s3_credentials_command=f"echo $$ >{pid}; exec sleep 600")
    source = worker.submit(PUT | {"id": "put"})
    wait_until(lambda: pid.exists() and pid.read_text(), "the command")
    worker.run({"op": "cancel", "target": "put"})
    worker.result(source)
    assert worker.finish() == 0
    assert not os.path.exists(f"/proc/{int(pid.read_text())}")
