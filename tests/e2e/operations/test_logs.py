"""What daemons write to stderr."""

import json
import os
import pty

AWKWARD = 'a "b"\\\n\x1b[2J\x9b é'


def test_off_a_terminal_each_line_is_json_with_the_jobs_ids_and_none_of_its_data(make_cluster):
    cluster = make_cluster(workers=1, log_level="debug")
    ids = {"id": AWKWARD, "session": AWKWARD, "tenant": "t", "batch": "b"}
    data = {"env": {"A": "private"}, "stdin": "private", "files": [{"path": "private", "content": "private"}]}
    cluster.run_all(
        [
            {**ids, **data, "code": "print('private'); raise SystemExit('private')", "meta": "private"},
            {"id": 7, "command": "true", "cwd": "private"},
            {"private": "private"},
        ]
    )
    lines = [json.loads(line) for log in cluster.logs().values() for line in log.split("\n")[:-1]]
    assert all({"time", "program", "level", "message"} <= line.keys() for line in lines)
    by_job = {line.get("job"): line for line in lines}
    expected = {"message": "run: failed", "session": AWKWARD, "tenant": "t", "batch": "b"}
    assert expected.items() <= by_job[AWKWARD].items()
    assert by_job["7"]["message"] == "exec: rejected, not_found"
    assert "private" not in json.dumps(lines)


def test_as_text_a_users_name_cannot_forge_a_line_or_drive_a_terminal(local):
    worker = local(log_level="info")
    worker.run({"id": AWKWARD, "argv": ["true"]})
    assert r'info: exec: ok job="a \"b\"\\\u000a\u001b[2J\u009b é" tenant="default"' in worker.worker.log


def test_on_a_terminal_lines_are_text(make_cli, cleanup):
    cli = make_cli()
    screen, terminal = pty.openpty()
    cleanup.callback(os.close, screen)
    nowhere = ["--redis", "redis://127.0.0.1:1", "--kafka", "127.0.0.1:1"]
    command = cli.command(*nowhere, program="sandq-dispatcher")
    cleanup.popen(command, stderr=terminal, env=cli.env)
    os.close(terminal)
    line = os.read(screen, 4096)
    assert b"Z sandq-dispatcher warning: cannot reach" in line and not line.startswith(b"{")
