"""An engine mounts by name, so nothing but the agent's checks keeps a subpath in its volume."""

import ctypes
import threading

import pytest

AT_FDCWD, RENAME_EXCHANGE = -100, 2


@pytest.fixture
def volume(tmp_path):
    for name in ("volume/inner", "outside"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "file").write_text(name)
    return tmp_path / "volume"


@pytest.fixture
def worker(engine, local, volume):
    return local(**engine.flags, volume=f"data={volume}")


def mounting(command, *volumes, **sandbox):
    wanted = [{"name": "data", "path": "/data", "read_only": False, **each} for each in volumes]
    return {"command": command, "sandbox": {"volumes": wanted, **sandbox}}


@pytest.mark.core
def test_a_subpath_is_made_for_the_user_and_hides_the_rest(worker, volume):
    command = "echo made >file; pwd; ls $(echo /.sandq-*)/volumes/0"
    result = worker.run(mounting(command, {"subpath": "new/part"}, workdir="/data/work"))
    assert result["stdout"] == "/data/work\n" and "Permission denied" in result["stderr"]
    assert (volume / "new/part/work/file").read_text() == "made\n"


def test_a_link_is_followed_only_within_the_volume(worker, volume):
    (volume / "in").symlink_to("inner")
    (volume / "up").symlink_to("../outside")
    (volume / "absolute").symlink_to(volume.parent / "outside")
    subpaths = ["in", "up", "absolute", "up/new", "inner/file"]
    inside, *others = worker.run_all([mounting("cat /data/file", {"subpath": each}) for each in subpaths])
    assert inside["stdout"] == "volume/inner"
    assert [result["error"]["field"] for result in others] == ["sandbox.volumes"] * 4
    assert [path.name for path in (volume.parent / "outside").iterdir()] == ["file"]


def test_a_link_swapped_in_at_any_moment_never_leads_out(worker, volume):
    (volume / "link").symlink_to("../outside")
    swap, done = ctypes.CDLL(None).renameat2, threading.Event()

    def keep_swapping():
        while not done.wait(0.003):
            swap(AT_FDCWD, bytes(volume / "link"), AT_FDCWD, bytes(volume / "inner"), RENAME_EXCHANGE)

    swapper = threading.Thread(target=keep_swapping)
    swapper.start()
    try:
        results = worker.run_all([mounting("cat /data/file", {"subpath": "inner"})] * 24)
    finally:
        done.set()
        swapper.join()
    assert {result.get("stdout") or result["error"]["code"] for result in results} <= {
        "volume/inner",
        "not_allowed",
    }


def test_a_link_where_a_mount_goes_is_refused(worker, volume):
    (volume / "link").symlink_to("/run/sandq")
    result = worker.run(mounting("true", {}, {"path": "/data/link"}))
    assert "/data/link is a symbolic link" in result["error"]["message"]


def test_a_writable_root_changes_no_owner_in_a_volume(worker, volume):
    assert worker.run(mounting("touch /new", {}, read_only_rootfs=False))["status"] == "ok"
    assert {path.stat().st_uid for path in [volume, *volume.rglob("*")]} == {0}


def test_places_that_an_engine_could_misread_are_refused(worker):
    jobs = [mounting("true", {"path": path}) for path in ("/a,source=/", "/run/sandq", "/etc", "/var/run/x")]
    jobs.append(mounting("true", {"subpath": "inner"}, {"path": "/data/nested"}))
    assert [result["error"]["field"] for result in worker.run_all(jobs)] == ["sandbox.volumes"] * 5


def test_a_folder_that_the_engines_host_lacks_is_not_made(engine, local, volume):
    absent = volume / "absent"
    result = local(**engine.flags, volume=f"data={absent}").run(mounting("true", {}))
    assert result["error"]["field"] == "sandbox.volumes" and not absent.exists()
