"""Volumes, on every runtime, and rootless on the native one."""

import os
import stat
import subprocess
import threading

import pytest

from harness.system.account import ORDINARY_UID, Account

OWNER = ORDINARY_UID


@pytest.fixture
def top(cleanup):
    """`data` and `fixed` are the volumes, and `secret` is beside them."""
    folder = cleanup.closing(Account()).folder
    for name in ("data", "fixed", "secret"):
        (folder / name).mkdir()
        (folder / name / "file").write_text(name)
        os.chown(folder / name, OWNER, OWNER)
    return folder


@pytest.fixture(params=["root", "rootless", "docker", "podman"])
def sandbox(request, top, local, shared_engines):
    """Replaces the shared fixture with a fresh worker that has the volumes."""
    engine = {} if request.param.startswith("root") else shared_engines(request.param).flags
    if engine:  # An engine maps no owners, so the folder has to be the sandbox user's.
        os.chown(top / "data", 1000, 1000)
    volumes = [f"data={top}/data", f"fixed={top}/fixed:ro"]
    return local(rootless=request.param == "rootless", volume=volumes, **engine)


def volume(path, name="data", **more):
    return {"name": name, "path": path, **more}


def job(command, *volumes, **settings):
    return {"command": command, "sandbox": {"volumes": list(volumes), **settings}}


def refusal(sandbox, *volumes, field="sandbox.volumes", **settings):
    result = sandbox.run(job("true", *volumes, **settings))
    assert (result["status"], result["error"]["field"]) == ("rejected", field), result
    return result["error"]["message"]


@pytest.mark.core
def test_a_read_only_volume_cannot_be_changed(sandbox, top):
    for wanted in (volume("/v", "fixed"), volume("/v", read_only=True)):
        result = sandbox.run(job("cat /v/file; touch /v/new; rm -f /v/file", wanted))
        assert result["stdout"] == wanted["name"] and result["stderr"].count("Read-only") == 2
        assert os.listdir(top / wanted["name"]) == ["file"]


@pytest.mark.core
def test_what_a_job_writes_is_the_folder_owners_and_the_next_sandboxs(sandbox, top):
    write = job("umask 077; mkdir -p /v/d && echo x >>/v/d/log && cat /v/d/log", volume("/v", subpath="a/b"))
    assert [sandbox.run(write)["stdout"] for _ in range(2)] == ["x\n", "x\nx\n"]
    owners = {path.stat().st_uid for path in (top / "data/a", *(top / "data/a").rglob("*"))}
    assert owners == {(top / "data").stat().st_uid}


def test_nothing_in_a_volume_becomes_setuid(sandbox, top):
    code = """if True:
        import os
        open("/v/plain", "w").close()
        for bit in (0o4000, 0o2000):
            for attempt in (
                lambda: os.chmod("/v/plain", bit | 0o755),
                lambda: os.fchmod(os.open("/v/plain", os.O_RDONLY), bit | 0o755),
                lambda: os.open(f"/v/opened{bit}", os.O_CREAT, bit | 0o755),
                lambda: os.open("/v", os.O_TMPFILE | os.O_RDWR, bit | 0o755),
                lambda: os.mknod(f"/v/node{bit}", 0o100755 | bit),
            ):
                try:
                    attempt()
                except PermissionError:
                    print(end="x")
        os.chmod("/v/plain", 0o755)
    """
    assert sandbox.run({"code": code, "sandbox": {"volumes": [volume("/v")]}})["stdout"] == "x" * 10
    assert stat.S_IMODE((top / "data/plain").stat().st_mode) == 0o755


@pytest.mark.core
def test_a_subpath_cannot_leave_its_volume(sandbox, top):
    (top / "data/up").symlink_to("../secret")
    (top / "data/absolute").symlink_to(top / "secret")
    for subpath in ("up", "absolute", "up/new"):
        refusal(sandbox, volume("/v", subpath=subpath))
    refusal(sandbox, volume("/v", subpath="../secret"), field="sandbox.volumes.0.subpath")
    assert os.listdir(top / "secret") == ["file"]


def test_a_subpath_is_a_folder_and_links_within_the_volume_are_followed(sandbox, top):
    (top / "data/real").mkdir()
    (top / "data/real/file").write_text("real")
    (top / "data/alias").symlink_to("real")
    assert sandbox.run(job("cat /v/file", volume("/v", subpath="./alias/")))["stdout"] == "real"
    refusal(sandbox, volume("/v", subpath="file"))
    refusal(sandbox, volume("/v", subpath="absent", read_only=True))


@pytest.mark.runtimes("native")
def test_a_subpath_that_keeps_turning_into_a_link_never_leads_out(sandbox, top):
    data, done = top / "data", threading.Event()
    (data / "folder").mkdir()
    (data / "link").symlink_to("../secret")

    def swap():
        while not done.is_set():
            for name in ("folder", "link"):
                (data / name).rename(data / "sub")
                (data / "sub").rename(data / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        results = sandbox.run_all([job("ls /v", volume("/v", subpath="sub", read_only=True))] * 60)
    finally:
        done.set()
        swapper.join()
    assert {result["status"] for result in results} <= {"ok", "rejected"}
    assert not any(result["stdout"] for result in results)


def test_volumes_nest_and_hold_the_working_directory(sandbox, top):
    nested = [volume("/v/in/deep", "fixed"), volume("/v"), volume("/tmp/t", "fixed")]
    result = sandbox.run(job("pwd; cat ../in/deep/file /tmp/t/file; touch made", *nested, workdir="/v/work"))
    assert (result["status"], result["stdout"]) == ("ok", "/v/work\nfixedfixed")
    assert (top / "data/work/made").exists() and not os.listdir(top / "data/in/deep")

    result = sandbox.run(job("cat a/b/file; touch a/beside", volume("/workspace/a/b", "fixed")))
    assert (result["status"], result["stdout"]) == ("ok", "fixed")


def test_a_link_in_a_volume_redirects_neither_a_mount_nor_the_working_directory(sandbox):
    assert sandbox.run(job("ln -s /usr/bin /v/trap; ln -s ../etc /v/up", volume("/v")))["status"] == "ok"
    for path in ("/v/trap", "/v/up/x"):
        refusal(sandbox, volume("/v"), volume(path, "fixed"))
        refusal(sandbox, volume("/v"), workdir=path, field="sandbox.workdir")


def test_a_volume_cannot_cover_what_the_sandbox_needs(sandbox):
    for path in ("/proc/x", "/dev", "/tmp", "/run", "/home"):
        refusal(sandbox, volume(path))


def test_a_volume_can_be_within_the_images_folders(sandbox):
    inside = [volume("/usr/share/new/place", "fixed"), volume("/etc/new", "fixed")]
    result = sandbox.run(
        job("cat /usr/share/new/place/file /etc/new/file; touch /usr/share/new/x /x", *inside)
    )
    assert result["stdout"] == "fixedfixed" and result["stderr"].count("Read-only") == 2


@pytest.mark.parametrize("rootless", [False, True])
def test_mounts_beneath_a_volume_are_read_only_too_and_none_leaks_to_the_host(make_cli, top, rootless):
    """The worker gets a mount namespace of its own, in which the volume's mounts are shared."""
    cli = make_cli(rootless=rootless)
    (top / "fixed/sub").mkdir()
    host = 'mount --make-rshared / && mount -t tmpfs tmpfs "$0/fixed/sub" && "$@"; grep -c "$0" /proc/mounts'
    mounts = ["--mount", f"{top}/fixed:/v:ro,{top}/data:/w,{top}/secret:/w/nested"]
    command = cli.command("--local", *mounts, "exec", "touch", "/v/sub/a")
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", host, top, *command],
        input="",
        capture_output=True,
        text=True,
        env=cli.env,
        check=False,
    )
    assert done.stdout == "1\n" and "Read-only" in done.stderr
