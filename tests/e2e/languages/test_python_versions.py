"""On every version of Python, a job's output is buffered and the job finds its files."""

from contextlib import closing

import pytest

from harness import LocalWorker
from harness.jobs.warm import run, run_warm
from harness.system.launchers import with_python

pytestmark = pytest.mark.long

PROGRAM = """
import inspect, multiprocessing, os, sys, main
WORD = open(os.path.join(os.path.dirname(__file__), "words.txt")).read()
class Word:
    def __call__(self): return WORD
if __name__ == "__main__":
    for method in "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply_async(Word()).get(20))
    print(main.X, inspect.getsource(Word).split()[:2], sorted(os.listdir()))
    print(*range(20000))
    print(int(open("/proc/self/io").read().split("syscw:")[1].split()[0]) < 10000, end="")
    1 / 0  # here
"""


@pytest.mark.parametrize("version", ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14"])
def test_each_version_prints_cheaply_and_finds_its_files(version):
    files = [{"path": "main.py", "content": "X = 4"}, {"path": "words.txt", "content": "pear"}]
    with closing(LocalWorker({}, launcher=with_python(version))) as worker:
        results = [run(worker, PROGRAM, files=files, env={"STARTS": "cold"})]
        if version != "3.8":
            results.append(run_warm(worker, PROGRAM, files=files))
    for result in results:
        assert result["stdout"].splitlines() == [
            "pear",
            "pear",
            "4 ['class', 'Word:'] ['__pycache__', 'main.py', 'words.txt']",
            " ".join(map(str, range(20000))),
            "True",
        ]
        assert '"/workspace/_main.py", line 14, in <module>\n    1 / 0  # here\n' in result["stderr"]
