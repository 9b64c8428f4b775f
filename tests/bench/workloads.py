"""What is measured. A new workload is one function, and one row here."""

from collections.abc import Callable

from . import backlogs, delays, neighbours, programs, regressions, scale
from .measure import Workload
from .testbed import Testbed

WORKLOADS: dict[str, Callable[[Testbed], Workload]] = {
    "humaneval-python": programs.humaneval_python,
    "true": programs.fresh_sandboxes,
    "round-trip": delays.round_trip,
    "backlog": delays.beside_a_backlog,
    "docker": programs.on_docker,
    "humaneval-cpp": programs.humaneval_cpp,
    "humaneval-java": programs.humaneval_java,
    "judging": programs.judging,
    "idle-sessions": scale.idle_sessions,
    "workers": scale.many_workers,
    "behind-backlogs": backlogs.behind_backlogs,
    "behind-a-million": backlogs.behind_a_million,
    "beside-spinners": neighbours.beside_spinners,
    "waiting-clients": neighbours.waiting_clients,
    "redis-cpu": scale.redis_cpu,
    "before": regressions.against_an_earlier_build,
}
