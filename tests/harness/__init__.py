"""Starts real servers and sandq's programs for the tests. docs/testing.md shows how to use it."""

from .cli import Cli
from .cluster import Cluster
from .engine import Engine
from .hold import Hold
from .local import Local
from .paths import ROOT
from .relay import Relay
from .service import Job, Record, Result, Service, Source
from .waiting import TIMEOUT, wait_until

__all__ = [
    "ROOT",
    "TIMEOUT",
    "Cli",
    "Cluster",
    "Engine",
    "Hold",
    "Job",
    "Local",
    "Record",
    "Relay",
    "Result",
    "Service",
    "Source",
    "wait_until",
]
