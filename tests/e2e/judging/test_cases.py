"""`cases`: verdicts, the ways to compare, checkers, and what one case may not leave to the next."""

import base64
import uuid

import pytest

ECHO = {"language": "sh", "code": "cat"}
SUM = (
    '#include <stdio.h>\nint main(void) { long a, b; scanf("%ld %ld", &a, &b); if (a < 0) for (;;);'
    ' if (!a) return 3; printf("%ld\\n", a + b); }'
)
SAME_WORDS = {"language": "sh", "code": '[ "$(sort "$2")" = "$(sort "$3")" ] || { cat "$1"; exit 2; }'}
PLACES = ". /tmp ~ /dev/shm"


def pairs(*pairs):
    return [{"stdin": given, "expected_stdout": wanted} for given, wanted in pairs]


def verdicts(result):
    assert "cases" in result, result
    return [case["status"] for case in result["cases"]]


def outputs(result):
    assert result["status"] == "ok", result
    return [case["stdout"] for case in result["cases"]]


@pytest.mark.core
def test_each_case_has_its_own_verdict_output_and_limits(service):
    cases = pairs(("1 2", "3"), ("2 2", "5"), ("-1 0", ""), ("0 0", ""), ("4 4", "8 \r\n\r\n"))
    cases[1]["name"] = "second"
    result = service.run({"language": "c", "code": SUM, "cases": cases, "limits": {"cpu_ms": 200}})
    assert verdicts(result) == ["ok", "wrong_answer", "timeout", "failed", "ok"]
    assert (result["status"], result["stdout"], result["compile"]["status"]) == ("wrong_answer", "4\n", "ok")
    _, wrong, slow, failed, last = result["cases"]
    assert (wrong["name"], wrong["stdout"], slow["limit_hit"]) == ("second", "4\n", "cpu_ms")
    assert failed["exit_code"] == 3
    assert last["usage"]["cpu_user_ms"] < slow["usage"]["cpu_user_ms"] <= result["usage"]["cpu_user_ms"]


def test_cases_are_skipped_after_a_failure_or_a_compile_error(root_sandbox):
    cases = pairs(("a", "a"), ("b", "c"), ("d", "d"))
    stopped = root_sandbox.run({**ECHO, "cases": cases, "stop_on_failure": True})
    assert verdicts(stopped) == ["ok", "wrong_answer", "skipped"]
    refused = root_sandbox.run({"language": "c", "code": "nonsense", "cases": cases})
    assert (refused["status"], verdicts(refused)) == ("compile_error", ["skipped"] * 3)


@pytest.mark.parametrize(
    ("compare", "right", "wrong"),
    [
        (None, ("a \r\nb\n\n", "a\nb"), (" a", "a")),
        ("exact", ("a\n", "a\n"), ("a\n", "a")),
        ("tokens", ("1 2", "\n1\n  2\n"), ("1 2", "12")),
        ({"float": 1e-6}, ("x 1000000000.1", "x 1e9"), ("0.34", "0.33")),
        ({"checker": SAME_WORDS}, ("a\nb", "b\na"), ("a\nb", "a\nc")),
    ],
)
def test_ways_to_compare(root_sandbox, compare, right, wrong):
    result = root_sandbox.run({**ECHO, "compare": compare, "cases": pairs(right, wrong)})
    assert verdicts(result) == ["ok", "wrong_answer"]


def test_the_jobs_input_and_arguments_are_defaults_and_files_come_from_the_last_case(root_sandbox):
    job = {"language": "sh", "code": 'echo "$1 $(cat)" | tee out', "stdin": "in", "args": ["job"]}
    result = root_sandbox.run({**job, "cases": [{}, {"stdin": "own", "args": ["case"]}], "collect": ["out"]})
    assert outputs(result) == ["job in\n", "case own\n"]
    assert base64.b64decode(result["files"][0]["content_base64"]) == b"case own\n"


@pytest.mark.parametrize("compare", ["trim", {"checker": {"language": "sh", "code": 'cmp "$2" "$3"'}}])
def test_large_cases_come_from_blobs_and_are_compared_to_their_end(local, tmp_path, compare):
    worker = local(blobs=f"file://{tmp_path}")

    def blob(last):
        job = {"command": f"{{ seq 800000; echo {last}; }} >text", "collect": ["text"]}
        return worker.run(job)["files"][0]["blob"]

    one, other = blob("a"), blob("b")
    cases = [{"stdin_blob": one, "expected_blob": wanted} for wanted in (one, other, "sha256:" + "0" * 64)]
    result = worker.run({**ECHO, "cases": cases, "compare": compare, "limits": {"output_bytes": 100}})
    assert verdicts(result) == ["ok", "wrong_answer", "skipped"]
    assert (result["error"]["code"], result["error"]["field"]) == ("not_found", "cases.2.expected_blob")
    assert result["cases"][1]["stdout_tail"].endswith("800000\na\n")


def test_500_loud_cases_keep_every_verdict(cluster):
    cases = [{"args": [str(n % 2)]} for n in range(500)]
    code = 'printf "%09999d" 0; printf "%09999d" 1 >&2; exit "$1"'
    result = cluster.run({"language": "sh", "code": code, "cases": cases})
    assert verdicts(result) == ["ok", "failed"] * 250
    for case in result["cases"]:
        assert case["stdout"].startswith("0" * 100) and case["stdout_bytes"] == 9999
        assert case["stderr_tail"].endswith("01")


@pytest.mark.core
def test_no_case_finds_a_file_that_another_left(sandbox):
    """The program writes wherever it can, so the test fails if a new writable place is not cleaned."""
    code = f"""
        writable=$(find / /dev/shm . /tmp ~ /dev /run/* -xdev -type d -writable 2>/dev/null | grep -v ^/proc)
        for folder in $writable; do ls -A "$folder"; stat -c %a "$folder"; done | cksum
        cat given/a; ./tool
        for folder in $writable; do mkdir -p "$folder/left/deep"; chmod 0 "$folder/left"; done 2>/dev/null
        echo changed >given/a; rm tool; chmod 500 {PLACES} 2>/dev/null
        sleep 99 & grep -l '^sleep' /proc/[0-9]*/cmdline | grep -v "/$!/"
        true"""
    files = [{"path": "given/a", "content": "a\n"}, {"path": "tool", "content": "echo tool", "mode": "755"}]
    first, *later = outputs(sandbox.run({"language": "sh", "code": code, "files": files, "cases": [{}] * 3}))
    assert first.endswith("\na\ntool\n")
    assert later == [first, first]


LEFTOVERS = {
    "shm": "shmget(7, 4096, IPC_CREAT | IPC_EXCL | 0600) < 0",
    "sem": "semget(7, 1, IPC_CREAT | IPC_EXCL | 0600) < 0",
    "msg": "msgget(7, IPC_CREAT | IPC_EXCL | 0600) < 0",
    "mq": 'mq_open("/q", O_CREAT | O_EXCL, 0600, 0) < 0',
    "program": 'unlink(v[0]) || symlink("/bin/false", v[0])',
    "attribute": 'setxattr("/tmp", "user.a", "", 0, XATTR_CREATE) && errno != ENOTSUP',
    "port": "use_port()",
}
LEFTOVER_PRELUDE = """
#include <arpa/inet.h>
#include <errno.h>
#include <mqueue.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/xattr.h>
#include <unistd.h>
int use_port(void) {
    struct sockaddr_in at = {AF_INET, htons(7000), {htonl(INADDR_LOOPBACK)}};
    int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    return bind(server, (void *)&at, sizeof at) || listen(server, 1) ||
           connect(client, (void *)&at, sizeof at) || close(accept(server, 0, 0)) || close(client);
}
"""


def test_no_case_finds_anything_else_that_another_left(sandbox):
    main = "".join(f'if (!strcmp(v[1], "{name}")) return {fails};' for name, fails in LEFTOVERS.items())
    cases = [{"name": name, "args": [name]} for name in LEFTOVERS for _ in range(2)]
    result = sandbox.run(
        {"language": "c", "code": f"{LEFTOVER_PRELUDE}int main(int n, char **v) {{{main}}}", "cases": cases}
    )
    assert [(case["name"], case["status"]) for case in result["cases"]] == [
        (case["name"], "ok") for case in cases
    ]


def test_ordinary_cases_share_one_sandbox(any_sandbox):
    pids = outputs(any_sandbox.run({"language": "sh", "code": "echo $$; touch /tmp/a", "cases": [{}] * 4}))
    assert len(pids) == 4 and [int(pid) for pid in pids] == sorted({int(pid) for pid in pids})


@pytest.mark.parametrize(
    ("settings", "path"), [({"read_only_rootfs": False}, "/etc/mine"), ({"workdir": "/tmp/in/here"}, "a")]
)
def test_cases_are_fresh_in_unusual_sandboxes(any_sandbox, settings, path):
    job = {
        "language": "sh",
        "code": f"cat {path}; ls {path}*; echo b | tee {path} >{path}2",
        "sandbox": settings,
    }
    result = any_sandbox.run({**job, "files": [{"path": path, "content": "a\n"}], "cases": [{}] * 3})
    assert outputs(result) == [f"a\n{path}\n"] * 3


@pytest.mark.parametrize(("path", "listed"), [("/workspace", ""), ("/workspace/data", "data\n")])
def test_a_volume_is_never_wiped(local, tmp_path, path, listed):
    (tmp_path / "kept").write_text("kept\n")
    job = {"language": "sh", "code": f"ls; touch left; cat {path}/kept", "cases": [{}] * 3}
    result = local(volume=f"v={tmp_path}").run({**job, "sandbox": {"volumes": [{"name": "v", "path": path}]}})
    assert outputs(result) == [f"{listed}kept\n"] * 3
    assert [file.name for file in tmp_path.iterdir()] == ["kept"]


def test_a_checker_keeps_its_files_off_a_mount(local, tmp_path):
    job = {"language": "sh", "code": "cat; ls /workspace", "cases": pairs(("a", "a"), ("b", "b"))}
    result = local(mount=f"{tmp_path}:/workspace").run({**job, "compare": {"checker": SAME_WORDS}})
    assert outputs(result) == ["a", "b"]
    assert not list(tmp_path.iterdir())


@pytest.mark.core
def test_a_session_lends_its_home_and_keeps_its_files(service):
    session = {"session": uuid.uuid4().hex}
    service.run({**session, "command": "echo mine | tee own /tmp/own ~/own"})
    job = {"language": "sh", "code": "ls . /tmp; cat ~/own; rm ~/own; touch left", "cases": [{}] * 2}
    result = service.run({**session, **job, "files": [{"path": "given", "content": ""}]})
    assert outputs(result) == [".:\ngiven\n\n/tmp:\nmine\n"] * 2
    after = service.run({**session, "command": "cat own /tmp/own ~/own; ls"})
    assert after["stdout"] == "mine\n" * 3 + "given\nown\n"
    service.run({**session, "op": "session.destroy"})


@pytest.mark.core
def test_a_compiled_checker_is_apart_from_the_code(service):
    checker = (
        '#include <stdio.h>\nint main(int n, char **v) { int a, b; fscanf(fopen(v[2], "r"), "%d", &a);'
        ' fscanf(fopen(v[3], "r"), "secret %d", &b); fprintf(stderr, "off by %d", a - b); return a != b; }'
    )
    job = {"language": "sh", "code": f"cat; grep -rs 'secre[t] ' {PLACES} /run/sandq; true"}
    cases = pairs(("1", "secret 1"), ("5", "secret 2"))
    result = service.run({**job, "cases": cases, "compare": {"checker": {"language": "c", "code": checker}}})
    assert verdicts(result) == ["ok", "wrong_answer"]
    assert (result["cases"][1]["stdout"], result["cases"][1]["checker_output"]) == ("5", "off by 3")


@pytest.mark.parametrize(
    ("checker", "code", "said", "statuses"),
    [
        ({"code": "raise SystemExit(3)"}, "checker_failed", "exit code 3", ["error", "skipped"]),
        ({"language": "sh", "code": "kill -9 $$"}, "checker_failed", "signal 9", ["error", "skipped"]),
        ({"language": "c", "code": "nonsense"}, "checker_failed", "compile", ["skipped", "skipped"]),
        ({"language": "cobol", "code": ""}, "unknown_language", "cobol", ["skipped", "skipped"]),
    ],
)
def test_a_broken_checker_gives_no_verdict(cluster, checker, code, said, statuses):
    result = cluster.run({**ECHO, "cases": pairs(("a", "a"), ("b", "b")), "compare": {"checker": checker}})
    assert (result["error"]["code"], verdicts(result)) == (code, statuses)
    assert said in result["error"]["message"]


@pytest.mark.parametrize("waits", ["code", "checker"])
def test_cancelling_keeps_the_verdicts_so_far(root_sandbox, waits):
    name = uuid.uuid4().hex
    job = {"id": name, "language": "sh", "code": 'echo "$1"', "live_output": True}
    if waits == "code":
        job["code"] += '; [ "$1" != two ] || sleep 200'
    else:
        job["compare"] = {"checker": {"language": "sh", "code": 'if grep -q two "$2"; then sleep 200; fi'}}
    source = root_sandbox.submit({**job, "cases": [{"args": [word]} for word in ("one", "two", "three")]})
    root_sandbox.wait_output(b"two", id=name)
    root_sandbox.run({"op": "cancel", "target": name})
    result = root_sandbox.result(source).value
    assert (result["status"], verdicts(result)) == ("cancelled", ["ok", "cancelled", "skipped"])


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"cases": []}, "cases"),
        ({"cases": [{"expected": "a"}]}, "cases.0.expected"),
        ({"cases": [{}], "compare": "fuzzy"}, "compare"),
        ({"cases": [{}], "compare": {"float": -1}}, "compare.float"),
        ({"cases": [{}], "compare": {"checker": {}}}, "compare.checker.code"),
        ({"compare": "exact"}, None),
    ],
)
def test_faulty_cases_are_rejected(root_sandbox, fields, field):
    error = root_sandbox.run({**ECHO, **fields})["error"]
    assert (error["code"], error.get("field")) == ("invalid_job", field)


def test_the_defaults_of_judging_need_no_cases(root_sandbox):
    result = root_sandbox.run({"code": "print(1)", "compare": "trim", "stop_on_failure": False})
    assert (result["status"], result["stdout"]) == ("ok", "1\n")
