"""Checks a worker's sandboxes with jobs that are harmless anywhere, before a test sends harmful ones."""

import os

from ..daemons.service import Service
from ..waiting import EMULATED

PID_NAMESPACE = "readlink /proc/self/ns/pid; cat /proc/1/comm"
FORTY_PROCESSES = "for i in $(seq 40); do sleep 200 & done; echo started all"
SIXTEEN_MIB_FILE = "dd if=/dev/zero of=file bs=1M count=16"
HUNDRED_MIB = "dd if=/dev/zero of=/dev/null bs=100M count=1"
PATIENT = {"timeout_ms": 280_000} if EMULATED else {}


def assert_confined(service: Service) -> None:
    namespace, processes, disk, memory = service.run_all(
        [
            {"command": PID_NAMESPACE, "limits": PATIENT},
            {"command": FORTY_PROCESSES, "limits": {**PATIENT, "pids": 4}},
            {"command": SIXTEEN_MIB_FILE, "limits": {**PATIENT, "disk_mib": 4}},
            {"command": HUNDRED_MIB, "limits": {**PATIENT, "memory_mib": 32}},
        ]
    )
    assert namespace["status"] == "ok" and not namespace.get("unenforced"), namespace
    identity, first_process = namespace["stdout"].split()
    assert identity.startswith("pid:[") and first_process == "sandq-agent", namespace
    assert identity != os.readlink("/proc/self/ns/pid"), "jobs share this PID namespace"
    assert processes["status"] == "failed" and "fork" in processes["stderr"], processes
    assert disk["status"] == "failed" and "No space left" in disk["stderr"], disk
    assert memory["status"] == "out_of_memory", memory
