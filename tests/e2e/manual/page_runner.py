"""Runs the fenced blocks of one page in order, in one folder and one shell."""

import json
import re
import signal

from manual_pages import FILES, RUN_ELSEWHERE

from harness import Record
from harness.clients.sdk import run_python
from harness.snippets import console_commands, json_values, script_commands, text_matches, value_matches

# A job with one of these statuses did not do what the page says, unless the page shows that status.
NOT_DONE = ("rejected", "error")


def assert_prints_its_comments(code, printed):
    expected = re.findall(r"^ *print\(.*  # (.*)$", code, re.M)
    lines = iter(printed.splitlines())
    for start in expected:
        assert any(line.startswith(start) for line in lines), f"{start!r} is not in its place in:\n{printed}"
    assert expected, "no print() has a comment that says what it prints"


def parts_of(snippet):
    """Returns the pieces of a block that a row of RUN_ELSEWHERE can leave out."""
    match snippet.language, snippet.tag:
        case "sh", "":
            return script_commands(snippet.text)
        case "console", "":
            return [command for command, _ in console_commands(snippet.text)]
        case "json", "":
            return [source for source, _ in json_values(snippet.text)]
    return [snippet.text]


def python_program(snippets):
    return "\n".join(each.text for each in snippets if (each.language, each.tag) == ("python", ""))


class PageRunner:
    def __init__(self, page, shell, cluster, env):
        self._elsewhere = RUN_ELSEWHERE.get(page, {})
        self._shell = shell
        self._cluster = cluster
        self._env = env
        self._results = []  # of the latest block of jobs, without those that the page has shown
        if not page.startswith("docs/guides/"):
            for name, content in FILES.items():
                self._write(name, content)

    def run(self, snippets):
        snippets = [each for each in snippets if any(map(self._is_run_here, parts_of(each)))]
        for index, snippet in enumerate(snippets):
            print(f"running {snippet}")  # pytest shows this if the block fails
            if snippet.tag.startswith("file="):
                self._save(snippet, snippets[index + 1 :])
            else:
                self._run_block(snippet)
        self._assert_jobs_were_done()
        if code := python_program(snippets):
            assert_prints_its_comments(code, run_python("-c", code, env=self._env, cwd=self._shell.folder))

    def _run_block(self, snippet):
        match snippet.language, snippet.tag:
            case "sh", "":
                self._shell("".join(filter(self._is_run_here, script_commands(snippet.text))))
            case "console", "":
                self._run_console(snippet.text)
            case "c", "":
                self._run_c(snippet.text)
            case "cmake", "":
                self._run_cmake(snippet.text)
            case "ini", "":
                self._write("example.conf", snippet.text.encode())
                for program in ("sandq", "sandq-dispatcher", "sandq-worker"):
                    self._shell(f"{program} --config example.conf --print-config")
            case "json", "":
                self._run_json(snippet.text)
            case "json", "excerpt":
                for _, value in json_values(snippet.text):
                    self._take_result(value)
            case "json", "data":
                assert json_values(snippet.text)
            case "python" | "text", "":
                pass  # the Python blocks run last, as one program, and text is a diagram or a form
            case _:
                raise AssertionError(f"{snippet} is a block of an unknown kind")

    def _is_run_here(self, part):
        return not any(re.search(pattern, part) for pattern in self._elsewhere)

    def _write(self, name, content):
        (self._shell.folder / name).parent.mkdir(exist_ok=True)
        (self._shell.folder / name).write_bytes(content)

    def _save(self, snippet, later):
        name = snippet.tag.removeprefix("file=")
        users = [part for each in later if each.language != "text" for part in parts_of(each) if name in part]
        assert any(map(self._is_run_here, users)), f"nothing that is run after {snippet} uses {name}"
        self._write(name, snippet.text.encode())

    def _run_console(self, text):
        steps = [step for step in console_commands(text) if self._is_run_here(step[0])]
        for index, (command, shown) in enumerate(steps):
            status, printed = self._shell.enter(command)
            printed = printed.replace(self._cluster.namespace, "sandq")
            printed = printed.replace(self._cluster.env["SANDQ_KAFKA"], "127.0.0.1:9092")
            report = f"$ {command}exited with {status} and printed:\n{printed}\nThe page shows:\n{shown}"
            assert text_matches(shown, printed), report
            status_is_shown = any(after.startswith("echo $?") for after, _ in steps[index + 1 : index + 2])
            assert (
                status == 0 or status_is_shown or (status == 128 + signal.SIGPIPE and "| head" in command)
            ), report

    def _run_c(self, text):
        self._write("example.c", text.encode())
        printed = self._shell("cc example.c $(pkg-config --cflags --libs sandq) -o example && ./example")
        # A job's last event may come after its result, at which the program that shows events ends.
        assert printed in (("one\n", "one\ntwo\n") if "live_output" in text else ("ok: 42\n",))

    def _run_cmake(self, text):
        twin = "add_executable(twin example.c)\ntarget_link_libraries(twin PRIVATE sandq::static)\n"
        self._write("CMakeLists.txt", (text + twin).encode())
        printed = self._shell(
            "CC=cc cmake -B made >&2; cmake --build made >&2; made/example; made/twin; ldd made/twin"
        )
        assert printed.startswith("ok: 42\n" * 2) and "libsandq" not in printed

    def _run_json(self, text):
        jobs = []
        for source, value in json_values(text):
            if not self._is_run_here(source):
                continue
            if "type" in value:
                Record(source.encode(), kind="event")
            elif "status" in value:
                Record(source.encode(), kind="result")
            else:
                jobs.append(value)
        if jobs:
            self._assert_jobs_were_done()
            self._results = self._cluster.values(list(map(self._send, jobs)))

    def _send(self, job):
        """Waits for the job as a reader would, unless it waits for the input that a later job sends."""
        source = self._cluster.submit(job)
        if "stdin_process" not in job:
            self._cluster.result(source)
        return source

    def _take_result(self, shown):
        found = next((result for result in self._results if value_matches(shown, result)), None)
        assert found, f"{shown} is part of none of:\n" + "\n".join(map(json.dumps, self._results))
        assert found["status"] not in NOT_DONE or {"status", "error"} & set(shown), found
        self._results.remove(found)

    def _assert_jobs_were_done(self):
        assert not [result for result in self._results if result["status"] in NOT_DONE], self._results
