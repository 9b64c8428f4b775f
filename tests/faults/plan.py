"""Every kind of fault, and the seeded choice of which ones happen, where, and for how long."""

from dataclasses import dataclass, field, replace
from random import Random

from harness import Relay
from harness.system.process import Process

from . import daemon_faults as daemon
from . import failovers
from . import server_faults as server
from .leader_faults import OFFSETS_TOPIC, lose_leader
from .scenario import Scenario
from .testbed import DAEMONS, DISPATCHERS, WORKERS

HOUR = 3600
ANY_LENGTH, PAST_LEASE, BRIEF = (0, 2), (1.3, 2.5), (0, 0.5)


@dataclass(frozen=True)
class Kind:
    inject: daemon.Injector
    among: tuple[str, ...]  # The fault hits one of these.
    leases: tuple[float, float]  # It lasts between these numbers of leases.
    hits_all: bool = False
    needs: tuple[str, ...] = ()  # No other fault may touch these meanwhile.
    only_with: dict[str, bool] = field(default_factory=dict)  # The scenario must have these values.

    def fits(self, scenario: Scenario) -> bool:
        return replace(scenario, **self.only_with) == scenario


REDIS, KAFKA = ("redis",), ("kafka",)
EVERYTHING = DAEMONS + REDIS + KAFKA


def _only_with(kinds: dict[str, Kind], **values: bool) -> dict[str, Kind]:
    return {name: replace(kind, only_with=values) for name, kind in kinds.items()}


def _steps(role: str, among: tuple[str, ...], steps: list[str]) -> dict[str, Kind]:
    kinds = {}
    for step in steps:
        for name, delivers, kills in (("before", False, True), ("after", True, True), ("drop", True, False)):
            label = f"kill-{role}-{name}-{step}" if kills else f"drop-{role}-answer-to-{step}"
            kinds[label] = Kind(daemon.at_step(step, delivers, kills), among, BRIEF, needs=EVERYTHING)
    return kinds


def _of_each(role: str, among: tuple[str, ...]) -> dict[str, Kind]:
    return {
        f"kill-{role}": Kind(daemon.kill, among, ANY_LENGTH),
        f"terminate-{role}": Kind(daemon.terminate, among, BRIEF),
        f"freeze-{role}": Kind(daemon.freeze, among, (1.3, 3)),
        f"cut-{role}-from-redis": Kind(daemon.disconnect_from("redis", Relay.cut), among, PAST_LEASE),
        f"stall-{role}-to-redis": Kind(daemon.disconnect_from("redis", Relay.stall), among, (0.5, 2.5)),
        f"cut-{role}-from-kafka": Kind(daemon.disconnect_from("kafka", Relay.cut), among, (1.3, 4)),
        f"stall-{role}-to-kafka": Kind(daemon.disconnect_from("kafka", Relay.stall), among, (1.3, 4)),
    }


ONE_BROKER = {
    "restart-broker": Kind(server.restart(Process.stop), KAFKA, BRIEF),
    "kill-broker": Kind(server.restart(Process.kill), KAFKA, BRIEF),
    "freeze-broker": Kind(server.freeze, KAFKA, (1.3, 3)),
    "add-partition": Kind(server.add_partition, KAFKA, BRIEF),
    "recreate-topic": Kind(server.recreate_topic, KAFKA, BRIEF),
}
THREE_BROKERS = {
    f"{verb}-{role}": Kind(lose_leader(topic, end, mend), KAFKA, BRIEF)
    for verb, end, mend in (
        ("kill", Process.kill, Process.start),
        ("stop", Process.stop, Process.start),
        ("freeze", Process.freeze, Process.resume),
    )
    for role, topic in (("job-leader", "jobs"), ("result-leader", "results"), ("coordinator", OFFSETS_TOPIC))
}
ONE_REDIS = {
    "restart-redis": Kind(server.restart(Process.stop), REDIS, ANY_LENGTH),
    "kill-redis": Kind(server.restart(Process.kill), REDIS, ANY_LENGTH),
    # Only a daemon that runs throughout can notice that Redis has gone back.
    "roll-redis-back": Kind(server.roll_redis_back, REDIS, (0.2, 0.6), needs=EVERYTHING),
}
FAILOVERS = {
    name: Kind(failovers.fail_over(how, lags), REDIS, (0.2, 0.6), needs=EVERYTHING)
    for name, how, lags in (
        ("fail-over", failovers.by_command, False),
        ("fail-over-to-lagging-replica", failovers.by_command, True),
        ("kill-master", failovers.by_killing, False),
        ("kill-master-of-lagging-replica", failovers.by_killing, True),
        ("freeze-master", failovers.by_freezing, False),
    )
}

KINDS = {
    **_of_each("worker", WORKERS),
    **_of_each("dispatcher", DISPATCHERS),
    "kill-busy-worker": Kind(daemon.kill_busy, WORKERS, (2, 2), needs=EVERYTHING),
    "kill-all": Kind(daemon.kill, DAEMONS, ANY_LENGTH, hits_all=True),
    "terminate-all": Kind(daemon.terminate, DAEMONS, BRIEF, hits_all=True),
    "rebalance": Kind(daemon.rebalance, DISPATCHERS, (0.3, 1), hits_all=True),
    "fill-state-folder": Kind(daemon.fill_state_folder, WORKERS, (0.5, 1)),
    "clock-ahead": Kind(daemon.set_clock_off(26 * HOUR), WORKERS, BRIEF),
    "clock-behind": Kind(daemon.set_clock_off(-26 * HOUR), WORKERS, BRIEF),
    "freeze-redis": Kind(server.freeze, REDIS, PAST_LEASE),
    "cut-off-redis": Kind(server.disconnect_all_from_redis(Relay.cut), REDIS, PAST_LEASE, needs=DAEMONS),
    "fill-redis": Kind(server.fill_redis, REDIS, PAST_LEASE),
    "flush-redis": Kind(server.flush_redis, REDIS, BRIEF, needs=KAFKA),
    **_only_with(ONE_REDIS, sentinel=False),
    **_only_with(
        {**FAILOVERS, "kill-sentinel": Kind(failovers.kill_sentinel, REDIS, ANY_LENGTH)}, sentinel=True
    ),
    **_only_with(ONE_BROKER, three_brokers=False),
    **_only_with(THREE_BROKERS, three_brokers=True),
    **_steps("worker", WORKERS, ["claim", "record", "produce", "finish"]),
    **_steps("dispatcher", DISPATCHERS, ["admit", "produce", "finish"]),
}

# Recovery from lost data has the most ways to go wrong, and a killed worker is the commonest fault.
FAVOURED = ["flush-redis"] * 5 + ["kill-worker", "kill-busy-worker"] + ["roll-redis-back", "recreate-topic"]


@dataclass(frozen=True)
class PlannedFault:
    kind: str
    targets: list[str]
    delay: float  # The delay and the length are in leases.
    length: float


@dataclass(frozen=True)
class Episode:
    """Faults that overlap, and the pause after them."""

    faults: list[PlannedFault]
    rest: float


def _draw(random: Random, kinds: list[str], count: int) -> list[str]:
    drawn: list[str] = []
    while len(drawn) < count:
        drawn += random.sample(kinds, min(len(kinds), count - len(drawn)))
    return drawn


def _choose_kinds(random: Random, seed: int, count: int, scenario: Scenario) -> list[str]:
    """Seeds take turns at the faults of their scenario. A broker restarts slowly, so one is lost."""
    leaders, masters = list(THREE_BROKERS), list(FAILOVERS)
    chosen = [leaders[seed % len(leaders)]] if scenario.three_brokers else []
    chosen += [masters[seed % len(masters)], random.choice(masters)] if scenario.sentinel else []
    others = [name for name in [*KINDS, *FAVOURED] if name not in THREE_BROKERS | FAILOVERS]
    chosen += _draw(random, [name for name in others if KINDS[name].fits(scenario)], count - len(chosen))
    return random.sample(chosen[:count], count)


def make_plan(seed: int, count: int, scenario: Scenario, kinds: list[str] | None = None) -> list[Episode]:
    random = Random(f"plan {seed}")
    episodes: list[Episode] = []
    taken = set(EVERYTHING)
    for name in _draw(random, kinds, count) if kinds else _choose_kinds(random, seed, count, scenario):
        kind = KINDS[name]
        targets = list(kind.among) if kind.hits_all else [random.choice(kind.among)]
        touched = {*targets, *kind.needs}
        if touched & taken or random.random() < 0.2:
            episodes.append(Episode([], rest=random.choice([0.1, 0.5, 1.5])))
            taken = set()
        taken |= touched
        delay = random.uniform(0, 1.5) if episodes[-1].faults else random.uniform(0.01, 0.1)
        episodes[-1].faults.append(PlannedFault(name, targets, delay, random.uniform(*kind.leases)))
    return episodes
