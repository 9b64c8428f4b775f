"""Code finds the job's files beside itself, although the folder holds no file of sandq's."""

import pytest

from harness.jobs.samples import files_of

BESIDE = """
import os, pathlib, sys
here = pathlib.Path(__file__).resolve().parent
(here / "out.txt").write_text((here / "words.txt").read_text())
print(__file__, sys.argv[0] == __file__, sys.path[0] == str(here), end=" ")
print(sorted(os.listdir()), open("out.txt").read())
"""


def run(worker, code, files=None, language="python", **job):
    return worker.run({"language": language, "code": code, "files": files_of(files), **job})


def output_of(worker, code, files=None, **job):
    result = run(worker, code, files, **job)
    assert (result["status"], result["stderr"]) == ("ok", ""), result
    return result["stdout"]


def beside_in(folder):
    return f"{folder}/_main.py True True ['out.txt', 'words.txt'] pear\n"


@pytest.mark.core
@pytest.mark.parametrize(
    ("folder", "fields"),
    [
        ("/workspace", {}),
        ("/workspace/a: b", {"cwd": "a: b"}),
        ("/srv/app", {"sandbox": {"workdir": "/srv/app"}}),
    ],
)
def test_python_reads_and_writes_beside_its_file(any_sandbox, folder, fields):
    result = run(any_sandbox, BESIDE, {f"{folder}/words.txt": "pear"}, collect=["**"], **fields)
    assert result["stdout"] == beside_in(folder)
    assert sorted(file["path"].rpartition("/")[2] for file in result["files"]) == ["out.txt", "words.txt"]


def test_python_finds_files_beside_its_own_in_each_case_and_in_a_session(any_runtime):
    worker = any_runtime()
    cases = [{"expected_stdout": beside_in("/workspace")}] * 2
    assert run(worker, BESIDE, {"words.txt": "pear"}, cases=cases)["status"] == "ok"
    assert output_of(worker, BESIDE, {"words.txt": "pear"}, session="s") == beside_in("/workspace")


@pytest.mark.core
def test_a_given_main_is_imported_and_hides_nothing_of_the_code(any_sandbox):
    code = "import main\nprint(main.X, __file__, open(__file__).readline(), end='')\n1 / 0  # here"
    result = run(any_sandbox, code, {"main.py": "X = 4"})
    assert result["stdout"] == "4 /workspace/_main.py import main\n"
    assert 'File "/workspace/_main.py", line 3, in <module>\n    1 / 0  # here\n' in result["stderr"]


def test_without_a_given_main_the_code_can_import_itself(any_sandbox):
    code = "import os\nif __name__ == '__main__':\n    import main\n    print(main.__file__, os.listdir())"
    assert output_of(any_sandbox, code) == "/workspace/_main.py []\n"


@pytest.mark.parametrize(
    "files", [{}, {"main.py": "raise SystemExit('the wrong file')"}], ids=["alone", "clash"]
)
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_finds_the_code_and_its_files(any_sandbox, method, files):
    code = f"""
import multiprocessing, os, pathlib
WORD = pathlib.Path(__file__).with_name("words.txt").read_text()
def repeat(times): return WORD * times
if __name__ == "__main__":
    os.chdir("/tmp")
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        print(pool.map_async(repeat, [1, 2]).get(20))
"""
    assert output_of(any_sandbox, code, {"words.txt": "a", **files}) == "['a', 'aa']\n"


def test_spawn_works_after_the_job_has_set_pythonpath(any_sandbox):
    code = """
import multiprocessing, os
if __name__ == "__main__":
    os.environ["PYTHONPATH"] = "lib"
    os.system("python3 -c 'import helper'")
    child = multiprocessing.get_context("spawn").Process(target=print, args=[__name__])
    child.start()
    child.join()
"""
    assert output_of(any_sandbox, code, {"lib/helper.py": "print('helper')"}) == "helper\n__main__\n"


def test_python_finds_its_own_source(any_sandbox):
    code = """
import inspect, os, pathlib, pickle, shutil, sys, warnings
class Kind: pass
def function(): pass
print(inspect.getsource(Kind), inspect.getsource(function), sep="", end="")
print(inspect.getmodule(sys._getframe()).__name__, function.__code__.co_filename == __file__)
print(pathlib.Path(shutil.copy2(__file__, "/tmp")).read_text() == pathlib.Path(__file__).read_text())
print(os.path.exists(__file__), os.path.exists("main.py"), pickle.loads(pickle.dumps(open)) is open)
warnings.warn("careful")
open("absent")
"""
    result = run(any_sandbox, code)
    assert (
        result["stdout"] == "class Kind: pass\ndef function(): pass\n__main__ True\nTrue\nTrue False True\n"
    )
    assert result["stderr"].startswith(
        '/workspace/_main.py:9: UserWarning: careful\n  warnings.warn("careful")\n'
    )
    assert result["stderr"].count('  File "') == 1


@pytest.mark.parametrize("cwd", ["/workspace", "/tmp"])
def test_python_can_run_its_own_file_again(any_sandbox, cwd):
    code = """
import subprocess, sys
if sys.argv[1:]:
    print(__file__, sys.argv[1:], sys.flags.optimize)
else:
    subprocess.run([sys.executable, "-O", __file__, "a", ""], cwd="/")
"""
    assert output_of(any_sandbox, code, cwd=cwd) == f"{cwd}/_main.py ['a', ''] 1\n"


def test_pytest_collects_the_code_by_its_file(root_sandbox):
    code = """
import os, pathlib, pytest
from main import WORD
def test_passes():
    assert "PYTEST_PLUGINS" not in os.environ and "_main.py" not in os.listdir()
    assert WORD in pathlib.Path(__file__).with_name("main.py").read_text()
def test_fails(): assert len("ab") == 3
if __name__ == "__main__":
    pytest.main(["-q", "-p", "no:cacheprovider", __file__])
"""
    printed = output_of(root_sandbox, code, {"main.py": "WORD = 'pear'"})
    assert "assert 2 == 3" in printed and "\n1 failed, 1 passed in " in printed


def test_a_main_that_the_job_writes_is_a_real_file(any_sandbox):
    code = """
import inspect, os, subprocess, sys
assert not os.path.exists("/workspace/main.py")
with open("/workspace/main.py", "x") as file: file.write("print('written')")
subprocess.run([sys.executable, "/workspace/main.py"])
assert inspect.getsource(sys.modules["__main__"]).endswith("listdir())\\n")
os.remove("/workspace/main.py")
print(os.listdir())
"""
    assert output_of(any_sandbox, code) == "written\n[]\n"


def test_the_jobs_own_sitecustomize_still_runs(any_sandbox):
    code = "import sitecustomize, sys; print(sitecustomize.__file__, '/run/sandq' in sys.path)"
    printed = output_of(any_sandbox, code, {"sitecustomize.py": "print('first')"})
    assert printed == "first\n/workspace/sitecustomize.py False\n"


def test_bash_finds_its_files_in_the_dirname_of_its_script(any_sandbox):
    code = """set -eu
cd /
cat "$(dirname "$0")/words.txt" "$(dirname -- "$(readlink -f "${BASH_SOURCE[0]}")")/words.txt"
head -n 1 "$0"
dirname /a/b
echo "$# $1 ${BASH_ENV-none}"
"""
    printed = output_of(
        any_sandbox, code, {"sub/words.txt": "pear\n"}, language="bash", cwd="sub", args=["x y"]
    )
    assert printed == "pear\npear\nset -eu\n/a\n1 x y none\n"


def test_the_jobs_own_bash_env_wins(any_sandbox):
    files = {"own.sh": "echo first"}
    assert (
        output_of(any_sandbox, "echo second", files, language="bash", env={"BASH_ENV": "own.sh"})
        == "first\nsecond\n"
    )
