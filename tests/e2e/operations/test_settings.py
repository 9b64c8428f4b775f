"""The programs' command lines, and the page that lists their settings."""

import gzip
import subprocess

import pytest

from harness import ROOT
from harness.paths import BUILD

DAEMONS = ["sandq-dispatcher", "sandq-worker"]


def test_a_flag_beats_a_variable_which_beats_the_file(make_cli):
    cli = make_cli()
    config = cli.account.folder / "sandq.conf"
    config.write_text("id = file\nslots = 1\nmax-sessions = 1\nwindow-jobs = 9\n")
    env = {"SANDQ_CONFIG": str(config), "SANDQ_ID": "variable", "SANDQ_SLOTS": "2"}
    done = cli("--stdio", "--id=flag", program="sandq-worker", env=env, stdin='{"op":"cluster.status"}')
    [worker] = done.results[0]["data"]["workers"]
    assert (worker["id"], worker["slots"]["limit"], worker["sessions"]["limit"]) == ("flag", 2, 1)


@pytest.mark.parametrize("program", DAEMONS)
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--lease", "5"], "did you mean '--lease-ms'"),
        (["--lease-ms", "soon"], "--lease-ms: 'soon' is not a whole number"),
        (["--config", "missing.conf"], "cannot open missing.conf"),
        (["--redis", "localhost"], "--redis must be redis[s]://"),
        (
            ["--http", "8080", "--kafka", "127.0.0.1:1", "--redis", "redis://127.0.0.1:1"],
            "--http must be HOST:PORT",
        ),
        (["stray"], "unexpected 'stray'"),
    ],
)
def test_a_wrong_setting_stops_start_up_with_its_cause(make_cli, program, words, cause):
    done = make_cli()(*words, program=program)
    assert done.returncode != 0
    assert cause in done.stderr


SAVED = {
    "plain": str.encode,
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF and blank lines": lambda text: text.replace("\n", "\r\n\r\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_configuration_file_is_read_however_it_was_saved(local, tmp_path, way):
    path = tmp_path / "sandq.conf"
    path.write_bytes(SAVED[way]("slots = 7\n# é\nlabel = zone=zürich\n"))
    (worker,) = local(config=path).status()["workers"]
    assert (worker["slots"]["limit"], worker["labels"]) == (7, ["zone=zürich"])


def test_a_configuration_file_that_unpacks_past_the_bound_is_refused(make_cli, tmp_path):
    path = tmp_path / "sandq.conf.gz"
    path.write_bytes(gzip.compress(b"\n" * (8 << 20)))
    done = make_cli()("--config", path, program="sandq-dispatcher")
    assert done.returncode != 0 and "larger than 1048576 bytes" in done.stderr


def test_the_reference_page_is_what_the_table_gives():
    page = (ROOT / "docs/reference/settings.md").read_text()
    assert page == subprocess.check_output(BUILD / "common/settings-reference", text=True)
    assert "| `lease-ms` | DW | 500 to 86400000 | `10000` |" in page


def test_the_printed_configuration_gives_the_same_settings_again(make_cli, tmp_path):
    cli = make_cli()
    words = [
        "--slots=3",
        "--label",
        "a\\,b,c d",
        "--image-dir",
        "/a #b",
        "--no-allow-install",
        "--network",
        "FULL",
    ]
    printed = cli("--print-config", *words, env={"SANDQ_LEASE_MS": "700"}, program="sandq-worker").stdout
    assert [line for line in printed.splitlines() if line and line[0] != "#"] == [
        "lease-ms = 700",
        "slots = 3",
        'label = "a\\,b,c d"',
        'image-dir = "/a #b"',
        "network = full",
        "allow-install = false",
    ]
    assert "# max-sessions = 1000\n" in printed
    (tmp_path / "conf").write_text(printed)
    again = cli("--print-config", "--config", tmp_path / "conf", program="sandq-worker").stdout
    assert {line.split()[1] for line in set(again.splitlines()) ^ set(printed.splitlines())} == {"id"}


@pytest.mark.parametrize("way", ["flag", "variable", "key"])
def test_a_secret_comes_from_a_file_and_is_never_printed(make_cli, tmp_path, way):
    secret = tmp_path / "url"
    secret.write_bytes(b"redis://user:hunter2@from-a-file:1\r\n")
    (tmp_path / "conf").write_text(f"redis-file = {secret}")
    words = {"flag": ["--redis-file", secret], "variable": [], "key": ["--config", tmp_path / "conf"]}[way]
    env = {"SANDQ_S3_SECRET_KEY": "hunter2", "SANDQ_REDIS_FILE": str(secret) if way == "variable" else ""}
    printed = make_cli()("--print-config", *words, env=env, program="sandq-worker").stdout
    assert "# redis = redis://***@from-a-file:1\n" in printed and "# s3-secret-key = ***\n" in printed
    assert "hunter2" not in printed
