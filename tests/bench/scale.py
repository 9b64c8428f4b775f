"""Workloads with many sessions or many workers."""

import re
from functools import partial
from pathlib import Path

from harness import wait_until
from harness.daemons.daemon import pids_named

from .contenders import sandq_bench, submit
from .measure import Figures, Ratio, Workload, quotient
from .workshop import Workshop, site_of

SESSIONS = 1000
WORKER_COUNTS = (1, 4, 16, 64)
SLOTS = 2
JOBS_A_SLOT = 15  # filling 128 slots takes two cores over a second, which would be much of a shorter batch


def _megabytes_in_use() -> float:
    """All but what is free, or caches a file on a disk."""
    kib = {
        name: int(size) for name, size in re.findall(r"(\w+): +(\d+) kB", Path("/proc/meminfo").read_text())
    }
    return (kib["MemTotal"] - kib["MemFree"] - kib["Buffers"] - kib["Cached"] + kib["Shmem"]) * 1024 / 1e6


def idle_sessions(workshop: Workshop) -> Workload:
    """Each round fills a worker of its own, so that none finds memory which the last has freed."""
    round_trips = partial(sandq_bench, round_trips=500)

    def both() -> Figures:
        cluster = workshop.cluster(1, max_sessions=SESSIONS + 1)
        site, (worker,) = site_of(cluster), cluster.workers
        alone, before = round_trips(site, "--session=bench"), _megabytes_in_use()
        submit(site, [{"session": str(n), "argv": ["true"]} for n in range(SESSIONS)])
        wait_until(lambda: len(pids_named(worker, "sandq-agent")) > SESSIONS, "every session's sandbox")
        each, crowded = (_megabytes_in_use() - before) / SESSIONS, round_trips(site, "--session=bench")
        return {"MB a session": each, "p50 ms alone": alone["p50 ms"], "p50 ms among them": crowded["p50 ms"]}

    ratios = [
        Ratio("MB each", lambda figures: figures["sandq"]["MB a session"], at_most=2),
        Ratio(
            "p50, to a worker with one",
            lambda figures: figures["sandq"]["p50 ms among them"] / figures["sandq"]["p50 ms alone"],
            at_most=1.1,
        ),
    ]
    return Workload({"sandq": both}, ratios, needs_warming=False)


def many_workers(workshop: Workshop) -> Workload:
    contenders = {
        f"{count} workers": partial(
            sandq_bench,
            site_of(workshop.cluster(count, slots=SLOTS)),
            "--",
            "sleep",
            2,
            jobs=count * SLOTS * JOBS_A_SLOT,
        )
        for count in WORKER_COUNTS
    }
    ratios = [
        Ratio(
            f"rate, to {count} times one's",
            quotient(f"{count} workers", "1 workers", times=count),
            at_least=0.9,
        )
        for count in WORKER_COUNTS[1:]
    ]
    return Workload(contenders, ratios, needs_warming=False)
