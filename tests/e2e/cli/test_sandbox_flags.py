"""The flags that describe a sandbox, and those that --local hands to its worker."""

import json
import os
import re

import pytest

from harness import wait_until


@pytest.mark.parametrize("rootless", [False, True])
def test_mount_shows_a_folder_and_what_is_written_there_is_the_users(make_cli, rootless):
    cli = make_cli(rootless=rootless)
    user = cli.account.folder.stat().st_uid
    folder = cli.account.folder / "a,b"
    folder.mkdir(mode=0o700)
    os.chown(folder, user, user)
    script = "echo hi >/out/file; cat /in/file; touch /in/other"
    done = cli("--mount", r"a\,b:/out", "--local", "exec", r"--mount=./a\,b:/in:ro", "sh", "-c", script)
    assert done.stdout == "hi\n" and "Read-only" in done.stderr
    assert (folder / "file").stat().st_uid == user


@pytest.mark.long
def test_the_flags_become_the_sandboxs_fields_and_the_local_worker_allows_them(local_cli, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/file").write_text("hello\n")
    flags = [
        "--volume",
        "v/sub:/v:ro",
        "--label",
        "a=b,c",
        "--writable-root",
        "--shm-mib",
        "3",
        "--image",
        "host",
    ]
    script = "cat /v/file; touch /x && ! touch /v/x && df -m --output=size /dev/shm | tail -1"
    script += "; echo ${https_proxy:+on}"
    done = local_cli("--volume", f"v={tmp_path}", "--network", "allow", "exec", *flags, "sh", "-c", script)
    assert done.stdout.split() == ["hello", "3", "on"], done.stderr


def test_a_worker_setting_reaches_the_local_worker(local_cli):
    done = local_cli("run", "--max-memory-mib", 64, "--memory-mib", 65, "-c", "1")
    assert done.returncode == 126 and "limit_exceeded" in done.stderr
    job = json.dumps({"command": "true", "sandbox": {"labels": ["a"]}})
    assert local_cli("submit", "--label", "a", "--id", "mine", "-", stdin=job).results[0]["worker"] == "mine"
    assert "not_allowed" in local_cli("run", "--no-allow-install", "-p", "six", "-c", "1").stderr


def test_wrong_sandbox_flags_name_the_cause(make_cli):
    cli = make_cli()
    causes = {
        "--mount .:/a run -c 1": "--mount is a worker's setting, so it needs --local",
        "run --volume a=. -c 1": "needs --local",
        "run --volume a -c 1": "NAME[/SUBPATH]:/PATH",
        "run --network example.com -c 1": "--allow-host",
        "--local run --slots 0 -c 1": "--slots",
    }
    for words, cause in causes.items():
        done = cli(*words.split())
        assert done.returncode == 2 and cause in done.stderr, words
    done = cli("--local", "--mount", "absent:/a", "exec", "true")
    assert done.returncode == 125 and "absent" in done.stderr


def test_a_compile_error_prints_the_compilers_words(local_cli, tmp_path):
    (tmp_path / "a.c").write_text("int main(void) { return undeclared_name; }")
    done = local_cli("run", tmp_path / "a.c")
    assert (done.returncode, done.stdout) == (122, "")
    assert "undeclared_name" in done.stderr and "did not compile" in done.stderr
    assert "1 compile_error" in local_cli("submit", "-", stdin='{"language": "c", "code": "?"}').stderr


def test_status_shows_the_languages_versions(cli):
    wait_until(lambda: re.search(r"python 3\.\d+", cli("status").stdout), "Python's version")
