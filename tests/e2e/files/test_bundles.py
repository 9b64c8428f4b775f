"""mount.add and mount.remove."""

import os
from contextlib import closing

import pytest

from harness import Cli
from harness.engines import images
from harness.engines.engine import ENGINES
from harness.jobs.sessions import Workspace
from harness.system.account import ORDINARY_UID, Account

FILES = [
    {"path": "d/text", "content": "text\n", "mode": "666"},
    {"path": "go", "content": "#!/bin/sh\necho ran\n", "mode": "700"},
]

CHANGE_EVERYTHING = """
cd /mnt/a/fixed; exec 2>/dev/null
chmod -R 777 /mnt; echo x >d/text; echo x >>d/text; rm -rf d go; touch new d/new; mkdir /mnt/new
mv d e; mv /mnt/a/fixed /mnt/a/z; mv /mnt/a /mnt/z; mv /mnt /z
ln d/text /mnt/open/hard; echo x >/mnt/open/hard; rm -f /mnt/open/hard
mv d/text /mnt/open; rm -f /mnt/open/text
cd /mnt/a/fixed; cat d/text; ./go; find /mnt | sort
"""
UNCHANGED = "text ran /mnt /mnt/a /mnt/a/fixed /mnt/a/fixed/d /mnt/a/fixed/d/text /mnt/a/fixed/go /mnt/open"


def assert_read_only_holds(space):
    space.run("exec", command="rmdir /mnt; mv /mnt /old; ln -s /tmp /mnt; ln -s /tmp /mnt/a; rm -f /tmp/tmp")
    space.ok("mount.add", path="/mnt/a/fixed", files=FILES)
    space.ok("mount.add", path="/mnt/open", writable=True)
    assert space.shell(CHANGE_EVERYTHING).split() == UNCHANGED.split()


@pytest.mark.core
def test_neither_the_code_nor_an_operation_changes_a_bundle(space):
    assert_read_only_holds(space)
    space.shell("ln -s /mnt/a/fixed link; touch own")
    for top in ("/mnt/a/fixed", "link"):
        for op, fields in [
            ("file.write", {"path": f"{top}/d/text", "content": "x"}),
            ("file.write", {"path": f"{top}/d/text", "content": "x", "append": True}),
            ("file.write", {"path": f"{top}/new/new", "content": "x"}),
            ("file.chmod", {"path": f"{top}/go", "mode": "777"}),
            ("file.mkdir", {"path": f"{top}/new"}),
            ("file.remove", {"path": f"{top}/d", "recursive": True}),
            ("file.link", {"path": f"{top}/go", "target": "x"}),
            ("file.move", {"path": f"{top}/go", "to": f"{top}/gone"}),
        ]:
            assert space.code(op, **fields) == "read_only", (op, fields)
    space.ok("mount.remove", path="/mnt/a/fixed")
    assert space.shell("ls /mnt") == "open\n"


@pytest.mark.long
def test_read_only_holds_under_a_writable_root(sandbox):
    with closing(Workspace(sandbox, sandbox={"read_only_rootfs": False})) as space:
        assert_read_only_holds(space)


@pytest.mark.parametrize("rootless", [False, True])
@pytest.mark.long
def test_read_only_holds_in_an_imported_image(local, rootless):
    worker = local(rootless=rootless)
    words = ("image", "import", "small", "-", "--state-dir", worker.state_dir)
    done = Cli(worker.account)(*words, program="sandq-worker", stdin=images.archive("small").read_bytes())
    assert done.returncode == 0, done.stderr
    for read_only in (True, False):
        with closing(Workspace(worker, sandbox={"image": "small", "read_only_rootfs": read_only})) as space:
            assert_read_only_holds(space)


def test_the_same_path_again_adds_to_it(space):
    assert space.ok("mount.add", path="/mnt/b/", files=FILES) == {"path": "/mnt/b", "writable": False}
    space.ok(
        "mount.add", path="/mnt/b", files=[{"path": path, "content": "new\n"} for path in ("d/text", "n")]
    )
    assert space.shell("cd /mnt/b; cat d/text n; ./go") == "new\nnew\nran\n"
    error = space.refusal("mount.add", path="/mnt/b", writable=True)
    assert (error["code"], error["field"]) == ("already_exists", "writable")


@pytest.mark.core
def test_a_writable_bundle_is_the_codes_and_its_links_lead_nowhere(space):
    space.ok("mount.add", path="/mnt/fixed", files=FILES)
    space.ok("mount.add", path="/mnt/open", files=FILES, writable=True)
    space.ok("file.write", path="/mnt/open/d/more", content="")
    space.shell(
        "cd /mnt/open; echo >>go; chmod 0 d; ln -s ../fixed up; ln -s /tmp out; ln -s ../fixed/go last"
    )
    for path in ("up/go", "out/go"):
        assert (
            space.code("mount.add", path="/mnt/open", files=[{"path": path, "content": ""}]) == "invalid_job"
        )
    space.ok("mount.add", path="/mnt/open", files=[{"path": "last", "content": ""}])
    space.ok("mount.remove", path="/mnt/open")
    assert space.shell("/mnt/fixed/go; ls /mnt /tmp").split() == ["ran", "/mnt:", "fixed", "/tmp:"]


@pytest.mark.long
def test_a_process_that_swaps_folders_for_links_reaches_no_other_bundle(space):
    space.ok("mount.add", path="/mnt/fixed", files=FILES)
    swap = """if True:
        import os
        while True:
            try:
                os.chdir("/mnt/open"); os.rename("d", "away"); os.symlink("../fixed/d", "d")
                os.unlink("d"); os.rename("away", "d")
            except OSError:
                pass
    """
    space.ok("process.start", argv=["python3", "-c", swap])
    for _ in range(25):
        space.run(
            "mount.add", path="/mnt/open", writable=True, files=[{"path": "d/text", "content": "x"}] * 4
        )
        space.run("mount.remove", path="/mnt/open")
    assert space.shell("cat /mnt/fixed/d/*") == "text\n"


def test_paths_that_make_no_sense_are_refused(space):
    for path in ("/mnt", "/mnt/", "/mnt/../tmp/x", "/mntx/a", "mnt/a", "/mnt/" + "n" * 300):
        assert space.refusal("mount.add", path=path)["field"] == "path"
    for path in ("../b", "a/../../b", "/mnt/a/f", "."):
        error = space.refusal("mount.add", path="/mnt/a", files=[*FILES, {"path": path, "content": ""}])
        assert (error["code"], error["field"]) == ("invalid_job", "files.2.path")
    assert space.shell("ls /mnt") == ""
    space.ok("mount.add", path="/mnt/a/b")
    space.ok("mount.add", path="/mnt/a/bb")
    assert {space.code("mount.add", path=path) for path in ("/mnt/a", "/mnt/a/b/c")} == {"already_exists"}
    assert {space.code("mount.remove", path=path) for path in ("/mnt/a", "/mnt/x")} == {"not_found"}


@pytest.mark.long
def test_bundles_are_bounded_and_a_new_one_that_fails_leaves_nothing(sandbox):
    with closing(Workspace(sandbox, limits={"disk_mib": 1})) as space:
        large = [{"path": "large", "content": "x" * 600_000}]
        space.ok("mount.add", path="/mnt/first", files=large)
        assert space.code("mount.add", path="/mnt/a/second", files=FILES + large) == "no_space"
        assert space.shell("ls /mnt") == "first\n"
        space.ok("mount.remove", path="/mnt/first")
        jobs = [{"op": "mount.add", "session": space.name, "path": f"/mnt/{n}"} for n in range(256)]
        assert {result["status"] for result in sandbox.run_all(jobs)} == {"ok"}
        assert space.code("mount.add", path="/mnt/more") == "limit_exceeded"


@pytest.mark.core
@pytest.mark.parametrize(
    "kind", ["root", "rootless", *(pytest.param(name, marks=pytest.mark.engine) for name in ENGINES)]
)
def test_a_volume_under_mnt_is_no_bundle_and_keeps_its_files(cleanup, local, shared_engines, kind):
    top = cleanup.closing(Account()).folder
    (top / "kept").write_text("kept")
    os.chown(top, *[ORDINARY_UID if kind.startswith("root") else 1000] * 2)
    engine = {} if kind.startswith("root") else shared_engines(kind).flags
    worker = local(rootless=kind == "rootless", volume=f"v={top}", **engine)

    settings = {"volumes": [{"name": "v", "path": "/mnt/a/v"}], "workdir": "/mnt/work"}
    with closing(Workspace(worker, sandbox=settings)) as space:
        for path in ("/mnt/a", "/mnt/a/v", "/mnt/a/v/kept", "/mnt/work/b"):
            assert (
                space.code("mount.add", path=path) == space.code("mount.remove", path=path) == "not_allowed"
            )
        space.ok("mount.add", path="/mnt/a/b", files=FILES, writable=True)
        space.shell("ln -s ../v /mnt/a/b/v; touch /mnt/a/v/new here")
        space.ok("mount.remove", path="/mnt/a/b")
        assert space.shell("ls /mnt/a; cat /mnt/a/v/kept") == "v\nkept"
    with closing(Workspace(worker, sandbox={"volumes": [{"name": "v", "path": "/mnt"}]})) as space:
        assert space.code("mount.add", path="/mnt/b") == "not_allowed"
        assert space.read("/mnt/kept") == b"kept"


def test_a_stateless_sandbox_has_no_mount_for_bundles(sandbox):
    mounts = sandbox.run({"command": "cat /proc/mounts"})["stdout"]
    assert " /proc " in mounts and " /mnt " not in mounts
