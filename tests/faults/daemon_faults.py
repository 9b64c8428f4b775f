"""Faults of the daemons. Each function causes one, lets it last `seconds`, and mends it."""

import time
from collections.abc import Callable

from harness import Relay, wait_until
from harness.daemons.daemon import Daemon
from harness.servers import lua
from harness.system.launchers import wrong_clock

from .history import Fault
from .stage import DAEMONS, DISPATCHERS, WORKERS, Stage

Injector = Callable[[Stage, Fault, float], None]

BREAKPOINT_SECONDS = 20


def _targets(stage: Stage, fault: Fault) -> list[Daemon]:
    """For a fault that can cost them their leases."""
    fault.silences = [name for name in fault.targets if name in WORKERS]
    return [stage.daemons[name] for name in fault.targets if name in DAEMONS]


def _start_again(daemons: list[Daemon], seconds: float) -> None:
    """Another fault may keep them from being ready, so this waits only until they can take a signal."""
    time.sleep(seconds)
    for daemon in daemons:
        daemon.start()
    wait_until(lambda: all(daemon.get("/healthz")[0] == 200 for daemon in daemons), "the daemons to start")


def _kill(daemons: list[Daemon], fault: Fault) -> None:
    if len(daemons) == 1 and fault.silences:
        fault.killed_at = time.time()
    for daemon in daemons:
        daemon.assert_alive()
        daemon.child.kill()
    for daemon in daemons:
        daemon.wait()


def _stop(daemons: list[Daemon]) -> None:
    for daemon in daemons:
        daemon.assert_alive()
        daemon.terminate()
    for daemon in daemons:
        assert daemon.wait() == 0, f"{daemon.name} exited with {daemon.child.returncode} on SIGTERM"


def kill(stage: Stage, fault: Fault, seconds: float) -> None:
    daemons = _targets(stage, fault)
    _kill(daemons, fault)
    _start_again(daemons, seconds)


def kill_busy(stage: Stage, fault: Fault, seconds: float) -> None:
    """After a calm lease, and while it has jobs to lose, so that the checker can time their takeover."""
    time.sleep(stage.history.lease)
    known = len(stage.effects.read_text().splitlines())

    def is_busy() -> bool:
        stage.sender.burst(0, long_jobs=3)
        time.sleep(0.2)
        lines = [line.split() for line in stage.effects.read_text().splitlines()[known:]]
        return sum(1 if words[0] == "start" else -1 for words in lines if fault.targets[0] in words) >= 2

    wait_until(is_busy, "the worker to be busy")
    kill(stage, fault, seconds)


def terminate(stage: Stage, fault: Fault, seconds: float) -> None:
    daemons = _targets(stage, fault)
    fault.orderly = True
    _stop(daemons)
    _start_again(daemons, seconds)


def freeze(stage: Stage, fault: Fault, seconds: float) -> None:
    [daemon] = _targets(stage, fault)
    daemon.freeze()
    time.sleep(seconds)
    daemon.resume()


def rebalance(stage: Stage, _: Fault, seconds: float) -> None:
    """Each dispatcher in turn leaves the group and joins it again, while long jobs hold the commits back."""
    stage.sender.burst(0, long_jobs=6)
    for name in DISPATCHERS:
        _stop([stage.daemons[name]])
        _start_again([stage.daemons[name]], 0)
        time.sleep(seconds / 2)


def _relay(stage: Stage, server: str, daemon: Daemon) -> Relay:
    return (stage.to_redis if server == "redis" else stage.to_kafka)[daemon.name]


def part_from(server: str, how: Callable[[Relay], None]) -> Injector:
    def inject(stage: Stage, fault: Fault, seconds: float) -> None:
        daemon = stage.daemons[fault.targets[0]]
        if server == "redis":
            _targets(stage, fault)
        how(_relay(stage, server, daemon))
        time.sleep(seconds)
        _relay(stage, server, daemon).restore()

    return inject


def at_step(step: str, delivers: bool, kills: bool = True) -> Injector:
    """Stops a daemon's traffic at a script or at "produce", and then kills it or only its connections."""

    def inject(stage: Stage, fault: Fault, seconds: float) -> None:
        [daemon] = _targets(stage, fault)
        relay = _relay(stage, "kafka" if step == "produce" else "redis", daemon)
        point = relay.set_breakpoint(b"sandq-status" if step == "produce" else lua.digest(step), delivers)
        deadline = time.monotonic() + BREAKPOINT_SECONDS + stage.history.patience
        while not point.hit.wait(0.5):
            assert time.monotonic() < deadline, f"{daemon.name} did not come to {step}"
            stage.sender.burst(10)
        if delivers:
            point.answered.wait(BREAKPOINT_SECONDS)
        if kills:
            _kill([daemon], fault)
        else:
            fault.silences = []
        relay.cut()
        relay.restore()
        if kills:
            _start_again([daemon], seconds)

    return inject


def fill_state_folder(stage: Stage, fault: Fault, seconds: float) -> None:
    """For the first half under a running worker, and for the second under one that starts."""
    folder = stage.state_folders[fault.targets[0]]
    folder.fill()
    time.sleep(seconds / 2)
    terminate(stage, fault, 0)
    time.sleep(seconds / 2)
    folder.empty()


def set_clock_off(error_seconds: int) -> Injector:
    """The worker keeps that clock for the rest of the run."""

    def inject(stage: Stage, fault: Fault, _: float) -> None:
        [daemon] = _targets(stage, fault)
        fault.orderly = True
        _stop([daemon])
        own = daemon.command[daemon.command.index("nsenter") :]
        daemon.command = [*wrong_clock(error_seconds, daemon.account.folder), *own]
        _start_again([daemon], 0)

    return inject
