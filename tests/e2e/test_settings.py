"""The programs' command lines, and the page that lists their settings."""

import gzip
import re

import pytest

from harness import ROOT

DAEMONS = ["sandq-dispatcher", "sandq-worker"]


def test_a_flag_beats_a_variable_which_beats_the_file(make_cli):
    cli = make_cli()
    config = cli.host.folder / "sandq.conf"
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
        (["--redis", "localhost"], "--redis must be redis://"),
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
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_configuration_file_is_read_however_it_was_saved(local, tmp_path, way):
    path = tmp_path / "sandq.conf"
    path.write_bytes(SAVED[way]("slots = 7\n# é\nlabel = zone=zürich\n"))
    (worker,) = local(config=path).run({"op": "cluster.status"})["data"]["workers"]
    assert (worker["slots"]["limit"], worker["labels"]) == (7, ["zone=zürich"])


def test_a_configuration_file_that_unpacks_past_the_bound_is_refused(make_cli, tmp_path):
    path = tmp_path / "sandq.conf.gz"
    path.write_bytes(gzip.compress(b"\n" * (8 << 20)))
    done = make_cli()("--config", path, program="sandq-dispatcher")
    assert done.returncode != 0 and "larger than 1048576 bytes" in done.stderr


def test_the_manual_lists_every_setting_with_its_default(make_cli):
    cli = make_cli()
    helped = "".join(cli("--help", program=program).stdout for program in [*DAEMONS, "sandq"])
    settings = dict(
        re.findall(r"^  --(?:\[no-\])?([a-z0-9-]+).*\[SANDQ_\w+(?:, default (.*))?\]$", helped, re.MULTILINE)
    )
    page = (ROOT / "docs/settings.md").read_text()
    documented = dict(re.findall(r"^\| `([a-z0-9-]+)` \| (?:`(.*?)`)?", page, re.MULTILINE))
    assert "lease-ms" in settings
    assert documented == settings
