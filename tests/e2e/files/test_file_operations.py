"""The file.* operations."""

import base64
import os
from contextlib import closing

import pytest

from harness.jobs.sessions import Workspace, encoded
from harness.system.account import Account

EVERY_BYTE = bytes(range(256))


def names(space, path=".", **fields):
    """The names in every page of a folder's listing, and the number of pages."""
    found, pages, cursor = [], 0, None
    while cursor or not pages:
        page = space.ok("file.list", path=path, cursor=cursor, **fields)
        found += [entry["name"] for entry in page["entries"]]
        pages, cursor = pages + 1, page.get("cursor")
    return found, pages


@pytest.mark.core
def test_a_file_goes_in_and_out_and_is_the_codes_own(service):
    job = {"op": "file.write", "session": os.urandom(8).hex(), "path": "a", "content": ""}
    assert service.run(job)["session_created"]
    service.run({"op": "session.destroy", "session": job["session"]})

    with closing(Workspace(service)) as space:
        path = "d/-rf 'a' $(b)\nü"
        assert space.ok("file.write", path=path, content_base64=encoded(EVERY_BYTE)) == {"size": 256}
        assert space.read("/workspace/" + path) == EVERY_BYTE
        assert names(space, "d") == ([path[2:]], 1)
        space.ok("file.write", path="go", content="#!/bin/sh\necho ran")
        space.ok("file.chmod", path="go", mode="755")
        assert space.shell("./go && echo >>go && rm -r d && ls -A") == "ran\ngo\n"


def test_a_range_ends_the_file_only_where_nothing_follows(space):
    space.ok("file.write", path="f", content="0123456789")
    for offset, length, content, eof in [
        (2, 3, b"234", False),
        (7, 3, b"789", True),
        (7, 9, b"789", True),
        (0, 0, b"", False),
        (10, None, b"", True),
        (2**53, None, b"", True),
    ]:
        wanted = {"content_base64": encoded(content), "size": 10, "eof": eof}
        assert space.ok("file.read", path="f", offset=offset, length=length) == wanted


def test_pages_fill_a_record_and_never_pass_it(cluster):
    with closing(Workspace(cluster)) as space:
        space.shell("seq 400000 >f")
        page = space.ok("file.read", path="f", length=2**40, id="i" * 1000, meta="m" * 16000)
        assert len(page["content_base64"]) > 900_000 and not page["eof"]
        assert space.read("f") == "".join(f"{n}\n" for n in range(1, 400_001)).encode()


def test_writing_appends_patches_and_keeps_the_mode(space):
    assert space.ok("file.write", path="n/f", content="abc", append=True, mode="750") == {"size": 3}
    assert space.ok("file.write", path="n/f", content="def", append=True) == {"size": 6}
    assert space.ok("file.write", path="n/f", content="X", offset=0) == {"size": 6}
    assert space.ok("file.write", path="n/f", content="Z", offset=8) == {"size": 9}
    assert space.read("n/f") == b"Xbcdef\0\0Z"
    space.shell("ln n/f old")
    assert space.ok("file.write", path="n/f", content="new") == {"size": 3}
    assert (space.ok("file.stat", path="n/f")["mode"], space.read("old")[:1]) == ("750", b"X")


def test_a_full_disk_leaves_the_file_as_it_was(sandbox):
    with closing(Workspace(sandbox, limits={"disk_mib": 1})) as space:
        space.ok("file.write", path="f", content="old")
        space.shell("head -c 600000 /dev/zero >filler")
        for fields in ({"path": "f"}, {"path": "f", "append": True}, {"path": "new", "offset": 0}):
            assert space.code("file.write", content="x" * 600_000, **fields) == "no_space"
        assert space.shell("cat f; ls -A") == "oldf\nfiller\n"


def test_stat_tells_kinds_apart_and_follows_a_link_only_if_asked(space):
    space.shell("printf abc >f; touch -d @1000000000 f; mkdir d; mkfifo p; ln -s f l; ln -s gone dangling")
    facts = {"type": "file", "size": 3, "mode": "644", "modified_at": "2001-09-09T01:46:40.000Z"}
    assert space.ok("file.stat", path="f") == space.ok("file.stat", path="l", follow=True)
    assert space.ok("file.stat", path="f") == {"exists": True, **facts}
    assert [space.ok("file.stat", path=path)["type"] for path in "dpl"] == ["dir", "other", "symlink"]
    assert space.ok("file.stat", path="dangling")["target"] == "gone"
    for path in ("nothing", "f/x", "dangling"):
        assert space.ok("file.stat", path=path, follow=True) == {"exists": False}
    space.shell("touch -d @99999999999999 f")
    assert space.ok("file.stat", path="f")["modified_at"].startswith("9999-")


def test_a_large_folder_comes_in_pages_by_name(space):
    space.python("for n in range(900): open(f'{n * 7 % 900:04}' + '\\x01' * 250, 'w').close()")
    wanted = [f"{n:04}" + "\x01" * 250 for n in range(900)]
    assert names(space) == (wanted, 2)
    assert names(space, limit=150) == (wanted, 6)
    assert space.refusal("file.list", cursor="!")["field"] == "cursor"


def test_names_that_are_not_text_are_listed_exactly_and_removed(space):
    space.python("import os; os.mkdir('d')\nfor n in b'\\xfe', b'\\xff': os.symlink(n, b'd/' + n)")
    entries = space.ok("file.list", path="d")["entries"]
    assert [base64.b64decode(each["name_base64"]) for each in entries] == [b"\xfe", b"\xff"]
    assert [each["target_base64"] for each in entries] == [each["name_base64"] for each in entries]
    assert names(space, "d", limit=1) == (["\ufffd"] * 2, 2)
    space.ok("file.remove", path="d", recursive=True)
    assert names(space) == ([], 1)


def test_each_refusal_has_its_code(space):
    space.shell("touch f secret; chmod 0 secret; mkdir -p d/e shut; chmod 500 shut; ln -s loop loop")
    for op, fields, code in [
        ("file.read", {"path": "nothing"}, "not_found"),
        ("file.read", {"path": "f/x"}, "not_found"),
        ("file.read", {"path": "d"}, "invalid_job"),
        ("file.read", {"path": "loop"}, "invalid_job"),
        ("file.read", {"path": "secret"}, "not_allowed"),
        ("file.read", {"path": "n" * 4000}, "invalid_job"),
        ("file.write", {"path": "d", "content": ""}, "already_exists"),
        ("file.write", {"path": "new/", "content": ""}, "already_exists"),
        ("file.write", {"path": "shut/x", "content": ""}, "not_allowed"),
        ("file.write", {"path": "/usr/x/y", "content": ""}, "read_only"),
        ("file.list", {"path": "f"}, "invalid_job"),
        ("file.list", {"path": "nothing"}, "not_found"),
        ("file.mkdir", {"path": "d", "exist_ok": False}, "already_exists"),
        ("file.mkdir", {"path": "f"}, "already_exists"),
        ("file.mkdir", {"path": "x/y", "parents": False}, "not_found"),
        ("file.chmod", {"path": "nothing", "mode": "644"}, "not_found"),
        ("file.chmod", {"path": "/usr", "mode": "777"}, "read_only"),
        ("file.remove", {"path": "nothing"}, "not_found"),
        ("file.remove", {"path": "d"}, "invalid_job"),
        ("file.remove", {"path": "d/e/..", "recursive": True}, "invalid_job"),
        ("file.remove", {"path": "/", "recursive": True}, "invalid_job"),
        ("file.remove", {"path": "/workspace", "recursive": True}, "read_only"),
        ("file.link", {"path": "d", "target": "f"}, "already_exists"),
        ("file.move", {"path": "nothing", "to": "x/y"}, "not_found"),
        ("file.move", {"path": "f", "to": "/tmp/f"}, "not_allowed"),
    ]:
        error = space.refusal(op, **fields)
        assert (error["code"], error["field"], error["details"]["path"]) == (code, "path", fields["path"])
    assert names(space)[0] == ["d", "f", "loop", "secret", "shut"]


@pytest.mark.core
def test_nothing_odd_hangs_an_operation_or_leads_out(space, tmp_path):
    (tmp_path / "host").write_text("host")
    space.shell(f"mkfifo pipe; ln -s {tmp_path}/host out; ln -s /dev/zero zero; truncate -s 1T sparse")
    for path in ("pipe", "zero", "/dev/tty", "/dev/stdin", "/dev/stdout", "/proc/self/fd/3"):
        space.refusal("file.read", path=path)
        space.refusal("file.write", path=path, content="x", append=True)
        space.refusal("file.list", path=path)
    for path in ("exe", "maps", "mem", "environ", "fd/0"):
        for process in ("self", "thread-self", "1"):
            space.refusal("file.read", path=f"/proc/{process}/{path}")
    assert space.code("file.read", path="out") == "not_found"
    space.ok("file.write", path="out", content="sandbox")
    assert (tmp_path / "host").read_text() == "host"
    assert b"Uid:\t1000\t" in space.read("/proc/self/status")
    page = space.ok("file.read", path="sparse", offset=2**40 - 1)
    assert page == {"content_base64": "AA==", "size": 2**40, "eof": True}


def test_a_tree_of_any_depth_is_removed_and_no_link_in_it_is_followed(space):
    space.python("""if True:
        import os
        os.mkdir("kept"); open("kept/f", "w").close()
        for _ in range(6000):
            os.mkdir("d"); os.chdir("d"); os.symlink("/workspace/kept", "l"); os.mkdir("e"); os.mkdir("e/e")
            os.chmod("e", 0)
    """)
    space.ok("file.link", path="l", target="kept")
    space.ok("file.remove", path="l/", recursive=True)
    space.ok("file.remove", path="d", recursive=True)
    assert space.shell("find .") == ".\n./kept\n./kept/f\n"


def test_folders_links_and_moves(space):
    space.ok("file.mkdir", path="a/b/", mode="700", exist_ok=False)
    space.ok("file.mkdir", path="a/b")
    space.ok("file.write", path="draft", content="text")
    space.ok("file.move", path="draft", to="c/d/f")
    for target in ("wrong", "../c/d/f"):
        space.ok("file.link", path="e/l", target=target)
    assert space.shell("cat e/l; stat -c %a a/b; ls -A . e") == "text700\n.:\na\nc\ne\n\ne:\nl\n"
    space.ok("file.remove", path="a/b")
    assert names(space, "a")[0] == []


def test_the_files_of_an_image_with_no_shell_can_be_worked_on(engine, local):
    worker = local(**engine.flags)
    with closing(Workspace(worker, sandbox={"image": engine.need("tiny")})) as space:
        space.ok("file.write", path="a/b", content="text")
        space.ok("mount.add", path="/mnt/b", files=[{"path": "f", "content": "bundled"}])
        assert (space.read("a/b"), space.read("/mnt/b/f")) == (b"text", b"bundled")


def test_resolve_maps_a_volumes_host_folder_and_remove_enters_no_volume(cleanup, local):
    top = cleanup.closing(Account()).folder
    (top / "alice").mkdir()
    (top / "alice/kept").touch()
    os.chown(top, 1000, 1000)
    volumes = [{"name": "v", "subpath": "alice", "path": "/workspace/d/v"}]
    with closing(Workspace(local(volume=f"v={top}"), sandbox={"volumes": volumes})) as space:
        for given, wanted in [
            ("src/../a.py", "/workspace/a.py"),
            ("/tmp//x/", "/tmp/x"),
            (f"{top}/alice/x", "/workspace/d/v/x"),
            (f"{top}/alice/../bob", f"{top}/bob"),
        ]:
            assert space.ok("file.resolve", path=given) == {"path": wanted}
        assert space.code("file.remove", path="d", recursive=True) == "not_allowed"
    assert (top / "alice/kept").exists()
