"""What `cmake --install` leaves, used as the manual says: the examples, and the pages' snippets."""

import gzip
import json
import re
import shutil
import subprocess

import pytest

from harness import ROOT, TIMEOUT
from harness.paths import BUILD
from harness.snippets import snippets_of
from harness.system.process import SANITIZER_REPORT

PAGES = ["README.md", "docs/cli.md", "docs/batches.md", "docs/libsandq.md"]

# Lines that change the machine, or need the internet or a keyboard, and the tests that stand for them.
RUN_ELSEWHERE = {
    r".*\bcompose/(quickstart|stack)\b": "tests/e2e/operations/test_stack.py",
    r"tests/run\b": "tests/run",
    r".*\bsandq run -p ": "tests/e2e/network/test_packages.py",
    r"sandq exec -it ": "tests/e2e/cli/test_cli_shell.py",
}

# The files that the snippets name.
JOBS = b'{"code": "print(1)"}\n{"command": "true"}\n'
FILES = {
    "jobs.jsonl": JOBS,
    "jobs.jsonl.gz": gzip.compress(JOBS),
    "data.csv": b"a,b\n",
    "data/input": b"",
    "src/main.c": b"",
    "report.py": b"print(open('/data/input').read())",
    "solve.py": b"print(int(input()) * 2)",
    "input.txt": b"21\n",
    "plot.py": b"open('a.png', 'w').write(open('data.csv').read())",
}

# In a mount namespace of its own, so that nothing can lean on the build.
WITHOUT_BUILD = 'mount -t tmpfs none "$0" && exec bash -euo pipefail -c "$1"'


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        ["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True, capture_output=True
    )
    moved = (folder / "first").rename(folder / "moved")
    sanitized = "SANDQ_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
    flags = "-Wall -Wextra -Werror" + " -fsanitize=address,undefined" * sanitized
    (moved / "bin/cc").write_text(f'#!/bin/sh\nexec {shutil.which("cc")} {flags} "$@"\n')
    (moved / "bin/cc").chmod(0o755)
    return moved


@pytest.fixture
def shell(cli, prefix):
    """shell(script) is its stdout. It runs in a folder that looks like a user's, and like a checkout."""
    folder = cli.account.folder
    for name, content in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / "example.c").write_text(snippets_of("docs/libsandq.md")[0].text)
    for name, target in {"build": prefix, "schemas": ROOT / "schemas", "client": ROOT / "client"}.items():
        (folder / name).symlink_to(target)
    env = {
        **cli.env,
        "PATH": f"{prefix}/bin:{cli.env['PATH']}",
        "PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig"))),
        "CMAKE_PREFIX_PATH": str(prefix),
        "PYTHONPATH": str(next((ROOT / "client/python").rglob("sandq/__init__.py"), ROOT).parents[1]),
        "PYTHONDONTWRITEBYTECODE": "1",
    }

    def run(script):
        command = [
            *cli.account.cgroup.launcher(),
            "unshare",
            "--mount",
            "sh",
            "-c",
            WITHOUT_BUILD,
            BUILD,
            script,
        ]
        done = subprocess.run(
            command,
            input="",
            capture_output=True,
            text=True,
            cwd=folder,
            env=env,
            timeout=4 * TIMEOUT,
            check=False,
        )
        assert done.returncode == 0 and not SANITIZER_REPORT.search(done.stderr), done.stdout + done.stderr
        return done.stdout

    run.folder = folder
    return run


def run_lines(shell, text):
    elsewhere = re.compile("|".join(RUN_ELSEWHERE))
    shell("\n".join(line for line in text.splitlines() if not elsewhere.match(line)))


def run_c(shell, text):
    (shell.folder / "example.c").write_text(text)
    printed = shell("cc example.c $(pkg-config --cflags --libs sandq) -o example && ./example")
    assert printed == "ok: 42\n" or ("live_output" in text and "one\ntwo\n".startswith(printed))


def run_cmake(shell, text):
    twin = "add_executable(twin example.c)\ntarget_link_libraries(twin PRIVATE sandq::static)\n"
    (shell.folder / "CMakeLists.txt").write_text(text + twin)
    built = "CC=cc cmake -B made >&2 && cmake --build made >&2 && made/example && made/twin && ldd made/twin"
    printed = shell(built)
    assert printed.startswith("ok: 42\n" * 2) and "libsandq" not in printed


def run_python(shell, text):
    (shell.folder / "snippet.py").write_text(text)
    shell("/usr/bin/python3 snippet.py")


RUNNERS = {
    "sh": run_lines,
    "c": run_c,
    "cmake": run_cmake,
    "python": run_python,
    "json": lambda _, text: json.loads(text),
}


@pytest.mark.parametrize(
    "snippet", [s for page in PAGES for s in snippets_of(page) if s.language != "text"], ids=str
)
def test_a_snippet_of_the_manual(shell, snippet):
    if "mine:/workspace/out" in snippet.text:
        shell("sandq exec -s mine -- sh -c 'mkdir -p out; echo > log.txt'")
    RUNNERS[snippet.language](shell, snippet.text)


def test_the_lines_that_are_left_out_have_their_tests():
    assert all((ROOT / path).exists() for path in RUN_ELSEWHERE.values())


def test_the_programs_run_without_the_build(shell):
    assert shell(f"ls {BUILD}; sandq --local run -c 'print(6 * 7)'; sandq-dispatcher --version").startswith(
        "42\n"
    )


def test_the_c_example(shell):
    shell("cc client/examples/squares.c $(pkg-config --cflags --libs sandq) -o squares")
    for flag in ("", "--local"):
        assert sorted(shell(f"./squares {flag}").splitlines()) == [
            f"{n} squared is {n * n}" for n in range(1, 6)
        ]


def test_the_kcat_example(shell):
    assert json.loads(shell("client/examples/kcat.sh"))["stdout"] == "42\n"


# Each prints what its shell offers at the end of $LINE.
COMPLETIONS = {
    "bash": """source build/share/bash-completion/completions/sandq
        COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _sandq sandq; echo "${COMPREPLY[@]}" """,
    "zsh": """zsh -fc 'fpath=(build/share/zsh/vendor-completions); autoload _sandq
        _describe() { print -l -- ${${(P)2}%%:*} }; words=(${=LINE}); CURRENT=$#words; _sandq'""",
    "fish": """fish -N -c 'source build/share/fish/vendor_completions.d/sandq.fish
        complete -C $LINE' | cut -f1""",
}


@pytest.mark.parametrize("name", COMPLETIONS)
def test_a_shell_completes(shell, name):
    for line, offered in {
        "sandq session re": ["renew"],
        "sandq --kafka run submit --resum": ["--resume"],
    }.items():
        assert shell(f"export LINE='{line}'\n{COMPLETIONS[name]}").split() == offered
