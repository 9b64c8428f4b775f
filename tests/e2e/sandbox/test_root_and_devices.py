"""A writable root, shm and GPUs."""

import json
import os
import subprocess

import pytest

WRITABLE = {"read_only_rootfs": False}


def run(sandbox, command, limits=None, **settings):
    return sandbox.run({"command": command, "limits": limits, "sandbox": settings})


@pytest.mark.core
def test_a_writable_root_is_writable_everywhere_and_private(sandbox):
    places = "/new /usr/new /usr/bin/new /usr/lib/python3/new /etc/new /opt/new"
    change = f"touch {places} && echo '# x' >>/etc/passwd && rm /usr/bin/yes && echo a >/usr/bin/yes"
    result = run(sandbox, f"{change} && cat /usr/bin/yes && python3 -c 'print(1)'", **WRITABLE)
    assert (result["stdout"], result["stderr"]) == ("a\n1\n", "")
    for settings in (WRITABLE, {}):
        assert (
            run(sandbox, f"ls {places}; grep '# x' /etc/passwd; yes | head -1", **settings)["stdout"] == "y\n"
        )


@pytest.mark.runtimes("native")
def test_a_writable_root_counts_toward_the_disk(sandbox):
    fill = "head -c 5M /dev/zero >{}".format
    result = run(sandbox, f"{fill('/usr/a')} && echo fits && {fill('/b')}", {"disk_mib": 8}, **WRITABLE)
    assert result["stdout"] == "fits\n" and "No space left" in result["stderr"]


@pytest.mark.parametrize("rootless", [False, True])
def test_a_writable_root_shows_no_more_of_the_host(make_cli, rootless):
    """The worker gets a mount namespace of its own, in which /usr/local has secrets."""
    cli = make_cli(rootless=rootless)
    made = cli.account.folder / "usr"
    for name, mode in (("local/etc/password", 0o644), ("local/key", 0o600), ("local/public", 0o644)):
        (made / name).parent.mkdir(parents=True, exist_ok=True)
        (made / name).write_text(name)
        (made / name).chmod(mode)
    overlay = 'mount -t overlay -o "lowerdir=$0:/usr" overlay /usr && exec "$@"'
    probe = "cd /usr/local; chmod 644 key; mv etc old; mv key stolen; cat etc/* old/* key stolen public"
    command = cli.command("--local", "exec", "--writable-root", "sh", "-c", probe)
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", overlay, made, *command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=cli.env,
        check=False,
    )
    assert done.stdout == b"local/public", done.stderr


def test_a_working_directory_can_be_within_the_images_folders(sandbox):
    result = run(sandbox, "pwd; touch a && echo written; touch ../b", workdir="/usr/src/app")
    assert result["stdout"] == "/usr/src/app\nwritten\n" and "Read-only" in result["stderr"]


@pytest.mark.core
def test_shm_has_a_bound_of_its_own(sandbox):
    fill = "head -c {}M /dev/zero >/dev/shm/{}".format
    result = run(sandbox, f"{fill(3, 'a')} && echo fits && {fill(2, 'b')}", {"disk_mib": 1}, shm_mib=4)
    assert result["stdout"] == "fits\n" and "No space left" in result["stderr"]


@pytest.mark.parametrize("rootless", [False, True])
def test_a_gpus_nodes_and_files_reach_only_the_sandbox_that_leases_it(local, make_cli, rootless):
    folder = make_cli().account.folder
    (folder / "driver.so").write_text("driver ")
    spec = {
        "cdiVersion": "0.5.0",
        "kind": "example.com/gpu",
        "containerEdits": {
            "mounts": [{"hostPath": f"{folder}/driver.so", "containerPath": "/opt/a/driver.so"}]
        },
        "devices": [
            {
                "name": name,
                "containerEdits": {"deviceNodes": [{"path": f"/dev/dri/{name}", "hostPath": "/dev/zero"}]},
            }
            for name in ("a", "b")
        ],
    }
    (folder / "spec.json").write_text(json.dumps(spec))
    assert not os.path.exists("/dev/nvidia999")
    gpus = ["example.com/gpu=a", "example.com/gpu=b", "example.com/gpu=c", "999"]
    worker = local(rootless=rootless, cdi_dir=folder, gpu=gpus)

    probe = "cat /opt/a/driver.so; ls /dev/dri; head -c 3 /dev/dri/a | wc -c; touch /dev/x 2>&1 >/dev/null"
    lines = run(worker, probe, gpus=gpus[:1])["stdout"].splitlines()
    assert lines[:2] == ["driver a", "3"] and "Read-only" in lines[2]
    without = run(worker, "ls /opt/a /dev/dri")
    assert (without["stdout"], without["stderr"].count("No such file")) == ("", 2)
    assert "no valid CDI spec" in run(worker, "true", gpus=[gpus[2]])["error"]["message"]
    assert "/dev/nvidia999" in run(worker, "true", gpus=[999])["error"]["message"]
