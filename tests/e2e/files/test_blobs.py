"""blob.put, blob.get and blobs in jobs, on a folder and on a real S3 server."""

import base64
import hashlib
import json
import os
import random
import re
import subprocess
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness import MIB, TIMEOUT, wait_until
from harness.daemons.service import parse_result
from harness.network.web import Site, Stall, page
from harness.servers.blob_stores import ACCESS_KEY, REGION, SECRET_KEY, BucketStore, FolderStore
from harness.system.ports import free_port
from harness.system.process import clean_environment
from harness.system.resources import peak_memory

HOUR = 3600


def name_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def put(content, **fields):
    return {"op": "blob.put", "content_base64": base64.b64encode(content).decode(), **fields}


def get(blob, **fields):
    return {"op": "blob.get", "blob": blob, **fields}


def chunks(content, size, upload="u", **fields):
    starts = range(0, len(content), size)
    return [
        put(content[at : at + size], upload=upload, offset=at, last=at == starts[-1], **fields)
        for at in starts
    ]


def data(result):
    assert result["status"] == "ok", result
    return result["data"]


def content(result):
    return base64.b64decode(data(result)["content_base64"])


def refusal(result):
    return result["status"], result["error"]["code"]


def download(service, blob, **fields):
    whole = b""
    while True:
        result = service.run(get(blob, offset=len(whole), **fields))
        whole += content(result)
        if result["data"]["eof"]:
            return whole


def keys(store, kind):
    return [key for key in store.keys() if f"/{kind}/" in key]


@pytest.fixture
def folder(cleanup):
    return cleanup.closing(FolderStore())


def test_a_blob_is_named_by_its_digest_and_read_in_ranges(blob_flags, local):
    worker = local(**blob_flags)
    bytes_ = bytes(range(256))
    blob = name_of(bytes_)
    assert data(worker.run(put(bytes_))) == {"blob": blob, "size": 256}
    for fields, expected, eof in [
        ({}, bytes_, True),
        ({"length": 10}, bytes_[:10], False),
        ({"offset": 250}, bytes_[250:], True),
        ({"offset": 250, "length": 6}, bytes_[250:], True),
        ({"offset": 5, "length": 2**53}, bytes_[5:], True),
        ({"offset": 5, "length": 0}, b"", False),
        ({"offset": 256}, b"", True),
        ({"offset": 2**53}, b"", True),
    ]:
        result = worker.run(get(blob, **fields))
        assert (content(result), result["data"]["size"], result["data"]["eof"]) == (expected, 256, eof), (
            fields
        )

    empty = data(worker.run(put(b"")))["blob"]
    assert data(worker.run(get(empty))) == {"content_base64": "", "size": 0, "eof": True}
    counted = worker.run({"command": "wc -c", "stdin_blob": empty})
    assert counted["stdout"] == "0\n"
    for fields in ({}, {"length": 0}):
        missing = worker.run(get(name_of(b"never put"), **fields))
        assert (*refusal(missing), missing["error"]["field"]) == ("rejected", "not_found", "blob")


def test_a_tenant_sees_only_its_own_blobs_and_uploads(blob_store, local):
    worker = local(**blob_store.flags, upload_wait_ms=0)
    tenants = ["../../up", "a/b", "A/B", "sp ace?&%2F", "nul\0byte", "é" * 100]
    for tenant in tenants:
        data(worker.run(put(tenant.encode(), tenant=tenant)))
    for tenant in tenants:
        results = worker.run_all([get(name_of(other.encode()), tenant=tenant) for other in tenants])
        assert [result["status"] == "ok" for result in results] == [other == tenant for other in tenants]
    stranger = worker.run({"command": "cat", "stdin_blob": name_of(b"a/b")})
    assert (*refusal(stranger), stranger["error"]["field"]) == ("rejected", "not_found", "stdin_blob")

    data(worker.run(put(b"secret", tenant="a/b", upload="../u", offset=0)))
    assert refusal(worker.run(put(b"!", upload="../u", offset=6, last=True))) == ("rejected", "not_found")
    layout = r"v1/[0-9a-f]{64}/(blobs/[0-9a-f]{2}/[0-9a-f]{64}|uploads/[0-9a-f]{64}/0{16})"
    assert [bool(re.fullmatch(layout, key)) for key in blob_store.keys()] == [True] * (len(tenants) + 1)


@pytest.mark.long
def test_chunks_reach_any_worker_in_any_order(blob_store, make_cluster):
    cluster = make_cluster(workers=2, slots=1, **blob_store.flags)
    whole = random.randbytes(3 * MIB)
    *earlier, last = chunks(whole, 200_000)
    random.shuffle(earlier)
    *answers, final = cluster.run_all([*earlier, last])
    assert data(final) == {"blob": name_of(whole), "size": len(whole)}
    assert len({answer["worker"] for answer in answers}) == 2
    assert keys(blob_store, "uploads") == []
    assert download(cluster, name_of(whole), meta="m" * 16_000, id="i" * 200) == whole


def test_a_last_chunk_that_comes_first_leaves_the_slot_to_the_others(blob_flags, local):
    worker = local(**blob_flags, slots=1, upload_wait_ms=HOUR * 1000)
    wholes = [random.randbytes(5000) for _ in range(3)]
    uploads = [chunks(whole, 1000, upload=f"u{index}") for index, whole in enumerate(wholes)]
    earlier = [chunk for upload in uploads for chunk in upload[:-1]]
    results = worker.run_all([upload[-1] for upload in uploads] + earlier + earlier[:2])
    assert [data(result)["blob"] for result in results[:3]] == list(map(name_of, wholes))


def test_a_waiting_last_chunk_frees_its_slot_in_a_cluster_and_can_be_cancelled(folder, make_cluster):
    cluster = make_cluster(workers=1, slots=1, partitions=1, upload_wait_ms=HOUR * 1000, **folder.flags)
    first, last = chunks(b"abcdef", 3)
    assert data(cluster.run_all([last, first])[0])["blob"] == name_of(b"abcdef")

    waiting = cluster.submit(put(b"x", upload="never", offset=9, last=True, id="waits"))
    data(cluster.run(put(b"behind it")))
    cluster.run({"op": "cancel", "target": "waits"})
    assert cluster.result(waiting).value["status"] == "cancelled"


def test_a_last_chunk_may_be_repeated_and_a_name_used_again(blob_flags, local):
    worker = local(**blob_flags, upload_wait_ms=0)
    for whole in (b"aaa" + b"end", b"bbb" + b"end"):
        first, last = chunks(whole, 3)
        for chunk in (first, first):
            assert data(worker.run(chunk)) == {"size": 3}
        for _ in range(2):
            assert data(worker.run(last)) == {"blob": name_of(whole), "size": 6}
    for other in (put(b"END", upload="u", offset=3, last=True), {**last, "sha256": "0" * 64}):
        assert refusal(worker.run(other)) == ("rejected", "not_found")


@pytest.mark.long
def test_a_last_chunk_that_runs_again_after_a_crash_gives_the_same_blob(
    folder, redis_relay, private_redis, make_cluster
):
    cluster = make_cluster(
        workers=0, redis=private_redis.address, partitions=1, lease_ms=5000, **folder.flags
    )
    doomed = cluster.add_worker(redis=f"redis://{redis_relay.address}", slots=1, upload_wait_ms=HOUR * 1000)
    first, _, last = chunks(b"abcdefghi", 3)
    source = cluster.submit(last)
    data(cluster.run(first))

    # The worker joins the chunks and deletes them, but cannot record its result.
    redis_relay.stall()
    (key,) = keys(folder, "uploads")
    folder.write(key[:-1] + "3", b"def")
    wait_until(lambda: not keys(folder, "uploads"), "the chunks to be joined")
    doomed.kill()
    redis_relay.cut()
    folder.write(key, b"the next upload of that name")
    cluster.add_worker()
    result = cluster.result(source).value
    assert (data(result), result["attempt"]) == ({"blob": name_of(b"abcdefghi"), "size": 9}, 2)


def test_a_broken_upload_gives_no_blob(blob_store, local):
    worker = local(**blob_store.flags, upload_wait_ms=200)
    first, second, last = chunks(b"abcdefghi", 3)
    data(worker.run(first))
    gap = worker.run(last)
    assert (*refusal(gap), gap["error"]["details"]) == ("rejected", "not_found", {"missing_offset": 3})
    data(worker.run(second))
    for broken in ({**last, "offset": 5}, {**last, "sha256": "0" * 64}, put(b"x", sha256="0" * 64)):
        assert refusal(worker.run(broken)) == ("rejected", "invalid_job")
    assert keys(blob_store, "blobs") == []
    mended = worker.run({**last, "sha256": hashlib.sha256(b"abcdefghi").hexdigest()})
    assert data(mended)["blob"] == name_of(b"abcdefghi")


@pytest.mark.slow
def test_an_upload_has_more_chunks_than_a_page_of_a_listing(s3_server, local):
    worker = local(**BucketStore(s3_server).flags, slots=8)
    whole = random.randbytes(1010)
    *earlier, last = chunks(whole, 1)
    worker.run_all(earlier)
    assert data(worker.run(last))["blob"] == name_of(whole)


@pytest.mark.core
def test_blobs_are_files_and_standard_input(folder, any_runtime):
    worker = any_runtime(**folder.flags)
    whole = random.randbytes(3 * MIB)
    blob = data(worker.run_all(chunks(whole, 700_000))[-1])["blob"]
    digest = blob.removeprefix("sha256:")
    code = "import hashlib, sys; print(hashlib.sha256(sys.stdin.buffer.read()).hexdigest())"
    as_file, as_input, unread = worker.run_all(
        [
            {
                "command": "sha256sum in/f; stat -c %a in/f",
                "files": [{"path": "in/f", "blob": blob, "mode": "750"}],
            },
            {"code": code, "stdin_blob": blob},
            {"command": "true", "stdin_blob": blob},
        ]
    )
    assert as_file["stdout"] == f"{digest}  in/f\n750\n"
    assert as_input["stdout"] == f"{digest}\n"
    assert unread["status"] == "ok"
    files = [{"path": "a", "content": ""}, {"path": "b", "blob": name_of(b"absent")}]
    missing = worker.run({"command": "true", "files": files})
    assert (*refusal(missing), missing["error"]["field"]) == ("rejected", "not_found", "files.1.blob")


def test_a_damaged_blob_is_never_used(blob_store, local):
    worker = local(**blob_store.flags)
    blob = data(worker.run(put(b"genuine")))["blob"]
    (key,) = blob_store.keys()
    for damaged in (b"altered", b"gen", b""):
        blob_store.write(key, damaged)
        for result in worker.run_all([get(blob), {"command": "cat", "stdin_blob": blob}]):
            assert refusal(result) == ("error", "internal")
            assert "does not match its digest" in result["error"]["message"]
    data(worker.run(put(b"genuine")))
    assert content(worker.run(get(blob))) == b"genuine"


def test_what_has_expired_is_deleted(blob_store, local):
    strangers = ["notes.txt", "v1/notes.txt", f"v2/{'0' * 64}/blobs/00/{'0' * 64}"]
    for key in strangers:
        blob_store.write(key, b"not sandq's")
    writer = local(**blob_store.flags)
    writer.run_all([*chunks(b"abcdef", 3), put(b"abandoned", upload="left", offset=0)])
    assert [len(keys(blob_store, kind)) for kind in ("uploads", "receipts")] == [1, 1]
    local(**blob_store.flags, blob_ttl_ms=100)
    wait_until(lambda: blob_store.keys() == strangers, "the sweep")
    assert refusal(writer.run(get(name_of(b"abcdef")))) == ("rejected", "not_found")


def test_a_blob_lasts_a_day_from_its_last_put(folder, local):
    worker = local(**folder.flags)
    blob = data(worker.run(put(b"kept")))["blob"]
    (key,) = folder.keys()

    def age(hours):
        then = (folder.folder / key).stat().st_mtime - hours * HOUR
        os.utime(folder.folder / key, (then, then))

    age(23)
    assert content(worker.run(get(blob))) == b"kept"
    data(worker.run(put(b"kept")))
    age(23)
    assert content(worker.run(get(blob))) == b"kept"
    age(2)
    assert refusal(worker.run(get(blob))) == ("rejected", "not_found")

    folder.write(f"{key}.{'0' * 16}.draft", b"of a worker that died")
    os.utime(folder.folder / f"{key}.{'0' * 16}.draft", (0, 0))
    local(**folder.flags).run(get(blob))
    wait_until(lambda: not list(folder.folder.iterdir()), "the first sweep, which leaves no folder")


def test_sizes_are_bounded(folder, local):
    strict = local(**folder.flags, max_blob_mib=1)
    assert data(strict.run_all(chunks(bytes(MIB), 600_000))[-1])["size"] == MIB
    for job in (put(b"x", upload="v", offset=MIB), put(b"x", upload="v", offset=2**53, last=True)):
        result = strict.run(job)
        assert refusal(result) == ("rejected", "too_large")
        assert "--max-blob-mib" in result["error"]["message"]


def test_a_worker_without_a_store_says_so(local):
    worker = local()
    blob = name_of(b"")
    for result in worker.run_all([put(b"x"), get(blob), {"command": "cat", "stdin_blob": blob}]):
        assert refusal(result) == ("rejected", "not_allowed")
        assert "--blobs" in result["error"]["message"]


@pytest.mark.long
def test_jobs_with_blobs_go_to_a_worker_with_a_store(folder, make_cluster):
    cluster = make_cluster(workers=1)
    assert refusal(cluster.run(put(b"x"))) == ("rejected", "not_allowed")
    cluster.add_worker(**folder.flags)
    blob = data(cluster.run(put(b"x")))["blob"]
    jobs = [
        put(b"x"),
        get(blob),
        {"command": "cat", "stdin_blob": blob},
        {"command": "cat f", "files": [{"path": "f", "blob": blob}]},
    ]
    assert {result["status"] for result in cluster.run_all(jobs * 5)} == {"ok"}


def test_a_local_client_has_a_store_that_outlives_it(make_cli):
    cli = make_cli()
    (stored,) = cli("--local", "submit", "-", stdin='{"op": "blob.put", "content_base64": "aGk="}').results
    (read,) = cli("--local", "submit", "-", stdin=f'{{"op": "blob.get", "blob": "{name_of(b"hi")}"}}').results
    assert (data(stored)["blob"], content(read)) == (name_of(b"hi"), b"hi")


def test_a_full_folder_is_no_space_and_keeps_no_draft(tmp_path, make_cli):
    """The small file system is mounted in a namespace of this worker's own."""
    account = make_cli().account
    script = 'mount -t tmpfs -o size=64k none "$0" && "$@" && find "$0" -type f >&2'
    worker = account.command("sandq-worker", "--stdio", "--blobs", f"file://{tmp_path}")
    ended = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, tmp_path, *worker],
        input=json.dumps(put(bytes(200_000))),
        env={**clean_environment(), **account.env},
        capture_output=True,
        text=True,
        check=True,
        timeout=TIMEOUT,
    )
    result = parse_result(ended.stdout)
    assert refusal(result) == ("rejected", "no_space")
    assert "the blob store is full" in result["error"]["message"]
    assert ".draft" not in ended.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"s3_secret_key": "wrong"}, "SignatureDoesNotMatch"),
        ({"s3_access_key": None, "s3_secret_key": None}, "AccessDenied"),
        ({"s3_endpoint": f"http://127.0.0.1:{free_port()}"}, "cannot reach the blob store"),
    ],
    ids=["wrong key", "no key", "unreachable"],
)
def test_a_bucket_that_cannot_be_used_is_an_error_with_its_cause(s3_server, local, flags, cause):
    worker = local(**{**BucketStore(s3_server).flags, **flags})
    for result in worker.run_all([put(b"x"), get(name_of(b"x"))]):
        assert refusal(result) == ("error", "runtime_failure")
        assert cause in result["error"]["message"]
    assert worker.run({"command": "true"})["status"] == "ok"


def test_the_s3_server_listens_on_loopback_alone(s3_server):
    sockets = subprocess.check_output(["ss", "-Hltunp"], text=True).splitlines()
    addresses = [line.split()[4] for line in sockets if f"pid={s3_server.process.pid}," in line]
    assert {address.rpartition(":")[0] for address in addresses} == {"127.0.0.1"}


def test_a_missing_bucket_is_not_a_missing_blob(s3_server, local):
    result = local(**{**BucketStore(s3_server).flags, "blobs": "s3://absent"}).run(get(name_of(b"x")))
    assert refusal(result) == ("error", "runtime_failure")
    assert "NoSuchBucket" in result["error"]["message"]


def test_the_usual_variables_name_the_server_and_the_keys(s3_server, local, monkeypatch):
    store = BucketStore(s3_server)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.endpoint)
    monkeypatch.setenv("AWS_REGION", REGION)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    data(local(blobs=store.flags["blobs"]).run(put(b"x")))
    assert len(store.keys()) == 1


@pytest.mark.long
def test_a_server_that_is_busy_full_or_stalled(cleanup, local):
    server = cleanup.closing(Site())
    worker = local(blobs="s3://b", s3_endpoint=f"http://{server.host}", slots=2)
    answers = [page(status=200), page(b"<Code>SlowDown</Code>", 503)]
    listing = page(b"<ListBucketResult/>")
    server.routes["*"] = lambda request: (listing if "?" in request.path else answers.pop())(request)
    assert data(worker.run(put(b"x")))["size"] == 1

    answers += [page(), page(status=408), page(b"<Code>RequestTimeout</Code>", 400)]
    assert data(worker.run(put(b"x")))["size"] == 1 and not answers

    answers.append(page(b"<Code>XMinioStorageFull</Code>", 507))
    assert refusal(worker.run(put(b"x"))) == ("rejected", "no_space")

    answers.append(page(b"x", last_modified="Sat, 01 Jan 2000 00:00:00 GMT"))
    assert refusal(worker.run(get(name_of(b"x")))) == ("rejected", "not_found")

    answers.append(stall := Stall())
    stalled = worker.submit(get(name_of(b"x"), id="stalled"))
    wait_until(stall.reached.is_set, "the request")
    assert worker.run({"command": "true"})["status"] == "ok"
    worker.run({"op": "cancel", "target": "stalled"})
    assert worker.result(stalled).value["status"] == "cancelled"
    wait_until(stall.hung_up.is_set, "the worker to hang up")


def test_a_listing_goes_on_after_a_key_that_every_libcurl_signs_rightly(cleanup, local):
    def listed(*keys, token=None):
        entries = [
            f"<Contents><Key>{key}</Key><LastModified>2100-01-01T00:00:00.000Z</LastModified></Contents>"
            for key in keys
        ]
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"
        body = "".join(entries) + (more if token else "")
        return page(f"<ListBucketResult>{body}</ListBucketResult>".encode())

    pages = [listed("v1/a", "v1/b", "v1/c+d", token="x+y"), listed("v1/c+d", token="z"), listed("v1/e")]
    server = cleanup.closing(Site())
    server.routes["*"] = lambda request: (pages.pop(0) if "?" in request.path else page())(request)
    data(local(blobs="s3://b", s3_endpoint=f"http://{server.host}").run(put(b"x")))
    wait_until(lambda: not pages, "the first sweep")
    queries = [urlsplit(request.line.split()[1]).query for request in server.requests if "?" in request.line]
    usual = [("list-type", "2"), ("prefix", "v1/")]
    assert list(map(parse_qsl, queries)) == [
        usual,
        [*usual, ("start-after", "v1/b")],
        [("continuation-token", "z"), *usual],
    ]


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("/a/folder", "is not file://DIR"),
        ("file:///dev/null/blobs", "cannot write to /dev/null/blobs"),
        ("s3://", "is not the name of a bucket"),
    ],
)
def test_a_worker_does_not_start_with_a_bad_store(make_cli, url, complaint):
    ended = make_cli()("--stdio", "--blobs", url, program="sandq-worker")
    assert ended.returncode != 0
    assert complaint in ended.stderr


@pytest.mark.slow
def test_a_large_blob_does_not_pass_through_memory(blob_store, local, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=4")  # or it would hold on to what is freed
    worker = local(**blob_store.flags)
    job = {"command": "head -c 200M /dev/urandom | tee big | sha256sum", "collect": ["big"]}
    made = worker.run({**job, "limits": {"timeout_ms": 120_000}})
    (big,) = made["files"]
    assert (big["blob"], big["size"]) == (f"sha256:{made['stdout'][:64]}", 200 * MIB)
    read = worker.run({"command": "sha256sum", "stdin_blob": big["blob"], "limits": {"timeout_ms": 120_000}})
    assert read["stdout"] == made["stdout"]
    assert peak_memory(worker.worker.pid) < 100_000 << 10
