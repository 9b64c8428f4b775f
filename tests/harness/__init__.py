"""Starts real servers and sandq's programs for the tests. See docs/internals/testing.md.

Each package imports only those before it: system, network, servers, engines, daemons, jobs, clients,
kubernetes.
"""

from .clients.cli import Cli
from .daemons.cluster import Cluster
from .daemons.local import LocalWorker
from .daemons.service import Job, Record, Result, Service, Source
from .engines.engine import Engine
from .jobs.held import HeldJob
from .network.relay import Relay
from .paths import ROOT
from .system.resources import MIB
from .waiting import EMULATED, TIMEOUT, wait_until

__all__ = [
    "EMULATED",
    "MIB",
    "ROOT",
    "TIMEOUT",
    "Cli",
    "Cluster",
    "Engine",
    "HeldJob",
    "Job",
    "LocalWorker",
    "Record",
    "Relay",
    "Result",
    "Service",
    "Source",
    "wait_until",
]
