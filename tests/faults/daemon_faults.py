"""Faults of the daemons. Each function causes one, lets it last `seconds`, and mends it."""

import time
from collections.abc import Callable

from harness import Relay, wait_until
from harness.daemons.daemon import Daemon
from harness.network.relay import Breakpoint
from harness.servers import lua
from harness.system.launchers import wrong_clock

from .history import Fault
from .testbed import DAEMONS, DISPATCHERS, WORKERS, Testbed

Injector = Callable[[Testbed, Fault, float], None]

BREAKPOINT_SECONDS = 20


def _targets(testbed: Testbed, fault: Fault) -> list[Daemon]:
    """Returns the fault's daemons, and records that its workers may lose their leases."""
    fault.silences = [name for name in fault.targets if name in WORKERS]
    return [testbed.daemons[name] for name in fault.targets if name in DAEMONS]


def _start_again(daemons: list[Daemon], seconds: float) -> None:
    """Another fault may keep the daemons unready, so this waits only until they can take a signal."""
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


def kill(testbed: Testbed, fault: Fault, seconds: float) -> None:
    daemons = _targets(testbed, fault)
    _kill(daemons, fault)
    _start_again(daemons, seconds)


def kill_busy(testbed: Testbed, fault: Fault, seconds: float) -> None:
    """Kills a busy worker after a lease without faults, so that the checker can time the takeover."""
    time.sleep(testbed.history.lease)
    known = len(testbed.effects.read_text().splitlines())

    def is_busy() -> bool:
        testbed.sender.burst(0, long_jobs=3)
        time.sleep(0.2)
        lines = [line.split() for line in testbed.effects.read_text().splitlines()[known:]]
        return sum(1 if words[0] == "start" else -1 for words in lines if fault.targets[0] in words) >= 2

    wait_until(is_busy, "the worker to be busy")
    kill(testbed, fault, seconds)


def terminate(testbed: Testbed, fault: Fault, seconds: float) -> None:
    daemons = _targets(testbed, fault)
    fault.orderly = True
    _stop(daemons)
    _start_again(daemons, seconds)


def freeze(testbed: Testbed, fault: Fault, seconds: float) -> None:
    [daemon] = _targets(testbed, fault)
    daemon.freeze()
    time.sleep(seconds)
    daemon.resume()


def rebalance(testbed: Testbed, _: Fault, seconds: float) -> None:
    """Each dispatcher in turn leaves the group and joins it again, while long jobs hold the commits back."""
    testbed.sender.burst(0, long_jobs=6)
    for name in DISPATCHERS:
        _stop([testbed.daemons[name]])
        _start_again([testbed.daemons[name]], 0)
        time.sleep(seconds / 2)


def _relays(testbed: Testbed, server: str, daemon: Daemon) -> list[Relay]:
    return (testbed.to_redis if server == "redis" else testbed.to_kafka)[daemon.name]


def disconnect(relays: list[Relay], how: Callable[[Relay], None], seconds: float) -> None:
    for relay in relays:
        how(relay)
    time.sleep(seconds)
    for relay in relays:
        relay.restore()


def disconnect_from(server: str, how: Callable[[Relay], None]) -> Injector:
    def inject(testbed: Testbed, fault: Fault, seconds: float) -> None:
        daemon = testbed.daemons[fault.targets[0]]
        if server == "redis":
            _targets(testbed, fault)
        disconnect(_relays(testbed, server, daemon), how, seconds)

    return inject


def at_step(step: str, delivers: bool, kills: bool = True) -> Injector:
    """Stops a daemon's traffic at a script or at "produce", and then kills it or only its connections."""

    def inject(testbed: Testbed, fault: Fault, seconds: float) -> None:
        [daemon] = _targets(testbed, fault)
        relays = _relays(testbed, "kafka" if step == "produce" else "redis", daemon)
        pattern = b"sandq-status" if step == "produce" else lua.digest(step)
        point = Breakpoint(pattern, delivers, one_connection=False)
        for relay in relays:
            relay.share_breakpoint(point)
        deadline = time.monotonic() + BREAKPOINT_SECONDS + testbed.history.patience
        while not point.hit.wait(0.5):
            assert time.monotonic() < deadline, f"{daemon.name} did not come to {step}"
            testbed.sender.burst(10)
        if delivers:
            point.answered.wait(BREAKPOINT_SECONDS)
        if kills:
            _kill([daemon], fault)
        else:
            fault.silences = []
        disconnect(relays, Relay.cut, 0)
        if kills:
            _start_again([daemon], seconds)

    return inject


def fill_state_folder(testbed: Testbed, fault: Fault, seconds: float) -> None:
    """The folder is full under a running worker for half of the time, and then under one that starts."""
    folder = testbed.state_folders[fault.targets[0]]
    folder.fill()
    time.sleep(seconds / 2)
    terminate(testbed, fault, 0)
    time.sleep(seconds / 2)
    folder.empty()


def set_clock_off(error_seconds: int) -> Injector:
    """The worker keeps that clock for the rest of the run."""

    def inject(testbed: Testbed, fault: Fault, _: float) -> None:
        [daemon] = _targets(testbed, fault)
        fault.orderly = True
        _stop([daemon])
        own = daemon.command[daemon.command.index("nsenter") :]
        daemon.command = [*wrong_clock(error_seconds, daemon.account.folder), *own]
        _start_again([daemon], 0)

    return inject
