"""`sandq cp`."""

import base64
import hashlib
import json
import os
import signal
import stat
import subprocess
import uuid

import pytest

from harness import TIMEOUT, wait_until
from harness.clients.cli import RunningCli

ODD_NAMES = ["-rf 'a' $(b)\nü.txt", " ", "a:b", "...", "*", "\\", "n" * 255]
# Each has a source, and then its destination.
COPIES = [("d/f", "renamed"), ("d/f", "made/"), ("d", "copy"), ("d/", "copy"), ("d/.", "made")]


@pytest.fixture
def session():
    return f"cp-{uuid.uuid4()}"


def succeed(cli, *words, **more):
    done = cli(*words, **more)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout_bytes


def inside(cli, session, line):
    return succeed(cli, "exec", "-s", session, "sh", "-c", line).decode()


def tree_of(folder):
    """The mode of everything beneath the folder, with a file's content or a link's target."""

    def describe(path):
        mode = path.lstat().st_mode
        return mode, path.readlink() if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()

    paths = [
        folder.joinpath(top, name) for top, *groups in os.walk(folder) for names in groups for name in names
    ]
    return {str(path.relative_to(folder)): describe(path) for path in paths}


def make_tree(tree):
    for folder in ("empty", "a/b/c", "locked", "private"):
        (tree / folder).mkdir(parents=True)
    for name in ODD_NAMES:
        (tree / "a" / name).write_text(name)
    files = {
        "nothing": b"",
        "a/b/c/bytes": bytes(range(256)),
        "locked/in": b"x",
        "large": os.urandom(1_600_000),
    }
    for name, content in files.items():
        (tree / name).write_bytes(content)
    for name, target in {"near": "a/b", "far": "/etc/passwd", "dangling": "none", "loop": "loop"}.items():
        (tree / name).symlink_to(target)
    modes = {"nothing": 0o600, "a/b/c/bytes": 0o775, "large": 0o444, "locked": 0o555, "private": 0o700}
    for name, mode in modes.items():
        (tree / name).chmod(mode)
    return tree


@pytest.mark.core
@pytest.mark.long
def test_a_tree_goes_in_and_comes_back_the_same_without_a_blob_store(
    make_cluster, make_cli, runtime_flags, tmp_path
):
    cli = make_cli(make_cluster(workers=1, **runtime_flags))
    tree = make_tree(tmp_path / "tree")
    succeed(cli, "cp", tree, "s:/workspace")
    assert inside(cli, "s", "cd tree; stat -c %a large locked; readlink far") == "444\n555\n/etc/passwd\n"
    succeed(cli, "cp", "-r", "s:tree", tmp_path / "back")
    assert tree_of(tmp_path / "back") == tree_of(tree)


@pytest.mark.long
def test_many_small_files(cli, session, tmp_path):
    (tmp_path / "many").mkdir()
    for number in range(300):
        (tmp_path / "many" / str(number)).write_text(str(number))
    succeed(cli, "cp", tmp_path / "many", f"{session}:")
    succeed(cli, "cp", f"{session}:many", tmp_path / "back")
    assert tree_of(tmp_path / "back") == tree_of(tmp_path / "many")


def test_where_things_land_in_a_session(cli, session, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").write_text("x")
    (tmp_path / "link").symlink_to("d/f")
    session += ":with a colon"
    for *sources, place in [*COPIES, ("link", "d", "both")]:
        succeed(cli, "cp", *(f"{tmp_path}/{source}" for source in sources), f"{session}:/workspace/{place}")
    found = inside(cli, session, "find * -type f | sort").split()
    assert found == ["both/d/f", "both/link", "copy/d/f", "copy/f", "made/f", "renamed"]


def test_where_things_land_here(cli, session, tmp_path):
    inside(cli, session, "mkdir d; echo x > d/f; ln -s d/f link; chmod 4755 d/f")
    (tmp_path / "renamed").write_text("older and longer")
    for *sources, place in [*COPIES, ("link", "d", "made")]:
        succeed(cli, "cp", *(f"{session}:{source}" for source in sources), f"{tmp_path}/{place}")
    files = {name: entry for name, entry in tree_of(tmp_path).items() if entry[1]}
    names = ["copy/d/f", "copy/f", "made/d/f", "made/f", "made/link", "renamed"]
    assert files == dict.fromkeys(names, (stat.S_IFREG | 0o755, b"x\n"))


@pytest.mark.parametrize("size", [0, 2_000_000])
@pytest.mark.long
def test_standard_streams(cli, session, size):
    data = os.urandom(size)
    succeed(cli, "cp", "-", f"{session}:piped", stdin=data)
    assert succeed(cli, "cp", f"{session}:piped", "-") == data
    assert inside(cli, session, "ls -A") == "piped\n"


def test_a_fifo_here_is_written_to_and_not_replaced(cli, session, tmp_path):
    inside(cli, session, "echo x > f")
    os.mkfifo(tmp_path / "fifo")
    with open(os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        succeed(cli, "cp", f"{session}:f", tmp_path / "fifo")
        assert reader.read() == "x\n"


@pytest.mark.long
def test_records_smaller_than_the_client_expects(make_cluster, make_cli):
    cluster = make_cluster(workers=0)
    cluster.add_worker(max_record_bytes=300_000)
    cli = make_cli(cluster)
    inside(cli, "s", "seq 150000 > f")
    assert succeed(cli, "cp", "s:f", "-").split() == [b"%d" % (n + 1) for n in range(150_000)]


def test_what_cannot_be_copied_is_named_and_the_rest_is_copied(cli, session, tmp_path):
    inside(cli, session, r"mkdir d; cd d; mkfifo pipe; touch good secret $(printf 'bad\377'); chmod 0 secret")
    done = cli("cp", f"{session}:d", tmp_path)
    assert done.returncode != 0 and os.listdir(tmp_path / "d") == ["good"]
    assert all(word in done.stderr for word in ("d/pipe is left out", "secret", "not UTF-8")), done.stderr

    os.mkfifo(tmp_path / "d/pipe")
    (tmp_path / "d" / os.fsdecode(b"bad\xff")).touch()
    done = cli("cp", tmp_path / "d", f"{session}:again")
    assert done.returncode != 0 and inside(cli, session, "ls again") == "good\n"
    assert all(word in done.stderr for word in ("d/pipe is left out", "not UTF-8")), done.stderr


@pytest.mark.long
def test_refusals_name_their_cause(cli, session, tmp_path):
    inside(cli, session, "mkfifo pipe; touch file")
    for words, code, said in [
        ([f"{session}:absent", tmp_path], 126, "absent: there is no such file"),
        ([f"{session}:pipe", tmp_path], 126, "it is no file or folder"),
        ([f"{session}:", "-"], 126, "it is a folder"),
        ([f"{session}:file", tmp_path / "no/where"], 2, "No such file or directory"),
        ([__file__, f"{session}:/usr/x"], 126, "(read_only)"),
        ([tmp_path, f"{session}:file"], 126, "it is not a folder"),
        (["-", f"{session}:"], 2, "stdin needs a file's name"),
        (["never-made:x", tmp_path], 126, "(session_not_found)"),
        (["--no-create", __file__, "never-made:"], 126, "(session_not_found)"),
    ]:
        done = cli("cp", *words)
        assert (done.returncode, said in done.stderr) == (code, True), done.stderr
    assert not os.listdir(tmp_path)


def test_links_from_an_earlier_copy_are_never_written_through(cli, session, tmp_path):
    outside, out = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    (outside / "kept").write_text("kept")
    inside(cli, session, f"mkdir d; ln -s {outside} d/folder; ln -s {outside}/kept d/file")
    succeed(cli, "cp", f"{session}:d/.", out)
    inside(cli, session, "rm d/*; mkdir d/folder; echo new > d/file; echo new > d/folder/kept")
    done = cli("cp", f"{session}:d/.", out)
    assert done.returncode == 125 and "folder is a file or a link here" in done.stderr
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("kept", "kept")]
    assert (out / "file").read_text() == "new\n"


def test_a_file_that_does_not_fit_leaves_the_old_one(cli, session):
    succeed(cli, "session", "create", "--disk-mib", 2, session)
    inside(cli, session, "echo old > f")
    done = cli("cp", "-", f"{session}:f", stdin=bytes(4 << 20))
    assert (done.returncode, "(no_space)" in done.stderr) == (126, True), done.stderr
    assert inside(cli, session, "ls -A; cat f") == "f\nold\n"


@pytest.fixture
def scripted(bare_cluster, stand_in, make_cli, cleanup, tmp_path):
    """`sandq cp s:x OUT`, and a function that answers its next job with some `data`."""
    client = cleanup.closing(RunningCli(make_cli(bare_cluster), "cp", "-q", "s:x", tmp_path / "out"))

    def answer(op, **data):
        job = stand_in.take()
        assert json.loads(job.value())["op"] == op
        stand_in.answer(job, {"status": "ok", "data": data})

    return client, answer


def test_names_that_climb_are_refused_on_every_page(scripted, tmp_path):
    client, answer = scripted
    answer("file.stat", exists=True, type="dir", mode="755")
    names = ["../climbed", "..", ".", "", f"{tmp_path}/absolute", "a/b", "cut\0short"]
    answer(
        "file.list", entries=[{"name": name, "type": "dir", "mode": "755"} for name in names], cursor="more"
    )
    answer(
        "file.list", entries=[{"name": name, "type": "symlink", "target": "t"} for name in [*names, "fine"]]
    )
    assert (client.finish(), client.stderr.count("no name of a file")) == (125, 2 * len(names))
    assert sorted(tree_of(tmp_path)) == ["out", "out/fine"]


@pytest.mark.parametrize("ending", ["interrupted", "damaged"])
def test_half_a_download_leaves_the_old_file(scripted, tmp_path, ending):
    client, answer = scripted
    (tmp_path / "out").write_text("old")
    answer("file.stat", exists=True, type="file", mode="644", size=10**7)
    answer("file.read", blob="sha256:" + "0" * 64)
    answer("blob.get", content_base64=base64.b64encode(b"start").decode(), size=10, eof=ending == "damaged")
    if ending == "interrupted":
        wait_until(lambda: any(path.read_text() == "start" for path in tmp_path.iterdir()), "the first page")
        client.child.send_signal(signal.SIGINT)
    assert client.finish() == (130 if ending == "interrupted" else 125)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def own_memory_mb(pid):
    """Resident memory, without the pages of programs and libraries, which processes share."""
    with open(f"/proc/{pid}/status") as status:
        sizes = [int(line.split()[1]) for line in status if line.startswith(("RssAnon", "RssShmem"))]
    return sum(sizes) * 1024 / 1e6


def peaks_while_copying(cli, worker, *words):
    peaks = [0, 0]
    with subprocess.Popen(cli.command("cp", *words), env=cli.env) as child:

        def has_ended():
            peaks[:] = map(max, peaks, map(own_memory_mb, (child.pid, worker.pid)))
            return child.poll() is not None

        try:
            wait_until(has_ended, "the copy", 8 * TIMEOUT)
        finally:
            child.kill()
    assert child.returncode == 0
    return peaks


def digest(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@pytest.mark.parametrize("mib", [8, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.long
def test_a_large_file_travels_by_blob_in_bounded_memory(
    make_cluster, make_cli, blob_flags, monkeypatch, tmp_path, mib
):
    """ASan's quarantine would keep 256 MB of freed memory. ASan's other costs only raise the figures."""
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=1")
    cluster = make_cluster(workers=1, **blob_flags)
    cli, [worker] = make_cli(cluster), cluster.workers
    with (tmp_path / "in").open("wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(mib))

    peaks = peaks_while_copying(cli, worker, tmp_path / "in", "s:large")
    stored = cluster.run({"op": "blob.get", "blob": f"sha256:{digest(tmp_path / 'in')}", "length": 1})
    assert stored["data"]["size"] == mib << 20
    assert inside(cli, "s", "sha256sum large").split()[0] == digest(tmp_path / "in")
    peaks += peaks_while_copying(cli, worker, "s:large", tmp_path / "out")
    assert digest(tmp_path / "out") == digest(tmp_path / "in")
    print("peak MB of the client and the worker, in and then out:", *map(round, peaks))
    assert max(peaks) < 100
