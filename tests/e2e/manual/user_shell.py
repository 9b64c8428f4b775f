"""A bash that keeps its variables and background jobs from one command to the next, as a reader's does."""

import select
import subprocess

from harness import ROOT, TIMEOUT
from harness.paths import BUILD
from harness.system.process import SANITIZER_REPORT

# The shell has a mount namespace of its own in which the build folder is empty, so nothing can depend on it.
WITHOUT_BUILD = 'mount -t tmpfs none "$0" && exec bash -u -o pipefail'


class UserShell:
    """Its folder looks like a checkout in which each build folder is the installed tree."""

    def __init__(self, account, prefix, variables):
        self.folder = account.folder / "checkout"
        self.folder.mkdir()
        links = {name: ROOT / name for name in ("schemas", "client")}
        for name, target in {"build": prefix, "build-test": prefix, **links}.items():
            (self.folder / name).symlink_to(target)
        self._script, self._stdout, self._stderr = (
            account.folder / name for name in ("script", "out", "err")
        )
        self._status = 0
        self._bash = subprocess.Popen(
            [*account.cgroup.launcher(), "unshare", "--mount", "sh", "-c", WITHOUT_BUILD, BUILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=self.folder,
            env={
                **variables,
                **account.env,
                "PATH": f"{prefix}/bin:{variables['PATH']}",
                "PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig"))),
                "CMAKE_PREFIX_PATH": str(prefix),
            },
        )

    def __call__(self, script):
        """Returns the standard output of a script, each command of which must succeed."""
        status, stdout, stderr = self._source(f"set -e\n{script}\nlast=$?; set +e; return $last\n")
        assert status == 0, f"{script}\nfailed with:\n{stdout}{stderr}"
        return stdout

    def enter(self, command):
        """Returns the exit status of a command, and both of its streams as a terminal would show them."""
        status, printed, _ = self._source(f"{{ (exit {self._status}); {command}\n}} 2>&1")
        return status, printed

    def close(self):
        """The removal of the account's cgroup ends whatever still runs in the background."""
        self._bash.kill()
        self._bash.wait()
        self._bash.stdin.close()
        self._bash.stdout.close()

    def _source(self, script):
        """The status is None if the script ended the shell."""
        self._script.write_text(script)
        for file in (self._stdout, self._stderr):
            file.unlink(missing_ok=True)  # a background job may still write to the old one
        redirections = f"</dev/null >{self._stdout} 2>{self._stderr}"
        print(f"source {self._script} {redirections}; echo $?", file=self._bash.stdin, flush=True)
        ended, _, _ = select.select([self._bash.stdout], [], [], 4 * TIMEOUT)
        stdout, stderr = (file.read_text(errors="replace") for file in (self._stdout, self._stderr))
        assert ended, f"{script}\ndid not end, and printed:\n{stdout}{stderr}"
        assert not SANITIZER_REPORT.search(stdout + stderr), stdout + stderr
        answer = self._bash.stdout.readline()
        self._status = int(answer) if answer else None
        return self._status, stdout, stderr
