"""A session's desktop: an X server with VNC, a window manager, and noVNC on a port.

usage: desktop.py PORT SIZE <PAGE

Prints a line once everything is ready. Exits when any part does, and the agent then kills the rest.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

BAD_SIZE, MISSING = 64, 127  # exit codes
NOVNC = Path("/usr/share/novnc")
PROGRAMS = {"Xtigervnc": "tigervnc-standalone-server", "openbox": "openbox", "websockify": "websockify"}
FOLDER = Path("/tmp/.sandq-desktop")


def check_packages() -> None:
    missing = [package for program, package in PROGRAMS.items() if not shutil.which(program)]
    if not (NOVNC / "core/rfb.js").exists():
        missing.append("novnc")
    if missing:
        print(", ".join(missing), file=sys.stderr)
        sys.exit(MISSING)


def prepare_files(page: bytes) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "web").mkdir(parents=True)
    (FOLDER / "web/index.html").write_bytes(page)
    for name in ("core", "vendor"):
        (FOLDER / "web" / name).symlink_to(NOVNC / name)
    Path("/tmp/.X0-lock").unlink(missing_ok=True)  # a killed server's
    Path("/tmp/.X11-unix").mkdir(exist_ok=True)
    (Path.home() / ".Xauthority").touch()  # python-xlib, and so PyAutoGUI, needs one even if it is empty


def start(ready: bytes, *words: str) -> subprocess.Popen[bytes]:
    child = subprocess.Popen(words, stdout=subprocess.PIPE)
    if not child.stdout or ready not in child.stdout:
        sys.exit(f"{words[0]} did not start")
    return child


def start_display(size: str) -> subprocess.Popen[bytes]:
    # No password: only the sandbox can reach the socket, and only the endpoint's token leads there.
    vnc = ["-rfbport", "-1", "-rfbunixpath", f"{FOLDER}/vnc", "-SecurityTypes", "None", "-AlwaysShared"]
    screen = ["-geometry", size, "-depth", "24", "-s", "0", "-desktop", "sandq"]
    return start(b"0\n", "Xtigervnc", ":0", "-displayfd", "1", "-noreset", "-nolisten", "tcp", *vnc, *screen)


def start_web(port: int) -> subprocess.Popen[bytes]:
    # websockify gets a socket that is already listening, so nothing has to wait for it to start.
    with socket.create_server(("127.0.0.1", port)) as listener:
        words = ["websockify", "--inetd", f"--web={FOLDER}/web", f"--unix-target={FOLDER}/vnc"]
        return subprocess.Popen(
            words, stdin=listener.fileno(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )


def main() -> None:
    port, size = sys.argv[1:]
    check_packages()
    if not re.fullmatch(r"[1-9]\d{2,3}x[1-9]\d{2,3}", size):
        sys.exit(BAD_SIZE)
    prepare_files(sys.stdin.buffer.read())
    os.environ["DISPLAY"] = ":0"
    parts = [start_web(int(port)), start_display(size)]
    parts.append(start(b"ready\n", "openbox", "--sm-disable", "--startup", "echo ready"))
    print("ready", flush=True)
    os.wait()


main()
