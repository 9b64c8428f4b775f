"""Turns a pod's template into a bundle for runc, as the kubelet and containerd would.

The image is this machine's /usr with the build's programs. No security profile is applied.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..network.namespace import OWN_ADDRESS
from ..paths import BUILD
from ..system.cgroup import IS_V2
from .chart import Release

# The keys and their content, for each Secret by its name.
Secrets = Mapping[str, Mapping[str, str]]

MASKED = ["/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/scsi", "/sys/firmware"]
READ_ONLY = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]
IMAGE_PATH = "/opt/sandq/bin:/usr/sbin:/usr/bin"


def _mount(kind: str, path: str, options: str, source: object = None) -> dict[str, Any]:
    return {"type": kind, "destination": path, "source": str(source or kind), "options": options.split()}


def _own_capabilities() -> list[str]:
    """A privileged container gets what the container runtime has."""
    bounding = re.findall(r"CapBnd:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    names = re.findall(r"#define (CAP_\w+)\s+(\d+)\n", Path("/usr/include/linux/capability.h").read_text())
    return [name for name, bit in names if int(bounding, 16) >> int(bit) & 1]


class Bundle:
    def __init__(self, folder: Path, node: Path, release: Release, component: str, secrets: Secrets) -> None:
        """The folder's name is the pod's, and `node` stands for the root of the node's file system."""
        self.folder = folder
        self.spec = release.pod(component)["spec"]
        (self.container,) = self.spec["containers"]
        self._security = {**self.spec["securityContext"], **self.container["securityContext"]}
        self._node, self._release, self._secrets = node, release, secrets

    def write(self, cgroup: str) -> None:
        privileged = self._security.get("privileged", False)
        access = "rw" if privileged else "ro"
        memory_gib = int(self.container["resources"]["limits"]["memory"].removesuffix("Gi"))
        namespaces = ["pid", "mount", "ipc", "uts", *["cgroup"] * (IS_V2 and not privileged)]
        config = {
            "ociVersion": "1.0.2",
            "hostname": self.folder.name,
            "root": {"path": "image", "readonly": self._security.get("readOnlyRootFilesystem", False)},
            "process": self._process(),
            "mounts": [
                _mount("proc", "/proc", "nosuid noexec nodev"),
                _mount("tmpfs", "/dev", "nosuid mode=755"),
                _mount("devpts", "/dev/pts", "nosuid noexec newinstance ptmxmode=0666 mode=0620"),
                _mount("sysfs", "/sys", f"nosuid noexec nodev {access}"),
                _mount("cgroup", "/sys/fs/cgroup", f"nosuid noexec nodev {access}"),
                *self._make_image(),
                *map(self._mount_volume, self.container["volumeMounts"]),
            ],
            "linux": {
                "namespaces": [{"type": name} for name in namespaces],
                "cgroupsPath": cgroup,
                "resources": {
                    "memory": {"limit": memory_gib << 30},
                    "devices": [{"allow": privileged, "access": "rwm"}],
                },
                "maskedPaths": [] if privileged else MASKED,
                "readonlyPaths": [] if privileged else READ_ONLY,
            },
        }
        (self.folder / "config.json").write_text(json.dumps(config))

    def _process(self) -> dict[str, Any]:
        assert self._security["capabilities"]["drop"] == ["ALL"]
        added = [f"CAP_{name}" for name in self._security["capabilities"].get("add", [])]
        capabilities = _own_capabilities() if self._security.get("privileged") else added
        fields = {"metadata.name": self.folder.name, "status.podIP": OWN_ADDRESS}
        env = {"PATH": IMAGE_PATH}

        def expand(text: str) -> str:
            return re.sub(r"\$\$|\$\((\w+)\)", lambda at: env.get(at[1], at[0]) if at[1] else "$", text)

        for each in self.container["env"]:
            field = each.get("valueFrom", {}).get("fieldRef")
            env[each["name"]] = fields[field["fieldPath"]] if field else expand(each["value"])
        groups = [self._security["fsGroup"]] if "fsGroup" in self._security else []
        return {
            "args": list(map(expand, self.container["command"])),
            "env": [f"{name}={value}" for name, value in env.items()],
            "cwd": "/",
            "user": {
                "uid": self._security["runAsUser"],
                "gid": self._security["runAsGroup"],
                "additionalGids": groups,
            },
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
            "noNewPrivileges": not self._security.get("allowPrivilegeEscalation", True),
        }

    def _make_image(self) -> list[dict[str, Any]]:
        """/usr is an overlay, as an image's layers are."""
        image = self.folder / "image"
        (image / "etc").mkdir(parents=True)
        (self.folder / "layer").mkdir()
        for name in ("bin", "sbin", "lib", "lib64"):
            (image / name).symlink_to(f"usr/{name}")
        shutil.copy("/etc/ld.so.cache", image / "etc")
        (image / "etc/hosts").write_text("127.0.0.1 localhost\n")
        return [
            _mount("overlay", "/usr", f"lowerdir={self.folder}/layer:/usr"),
            _mount("bind", "/etc/alternatives", "bind ro", "/etc/alternatives"),
            _mount("bind", "/opt/sandq/bin", "bind ro", BUILD / "bin"),
        ]

    def _mount_volume(self, mount: dict[str, Any]) -> dict[str, Any]:
        (volume,) = (each for each in self.spec["volumes"] if each["name"] == mount["name"])
        source = self.folder / "volumes" / volume["name"]
        source.mkdir(parents=True)
        if "hostPath" in volume:
            assert volume["hostPath"]["type"] == "FileOrCreate"
            source = self._node / volume["hostPath"]["path"].lstrip("/")
            source.parent.mkdir(parents=True, exist_ok=True)
            source.touch()
        elif "configMap" in volume:
            (found,) = (
                each
                for each in self._release.objects
                if (each["kind"], each["metadata"]["name"]) == ("ConfigMap", volume["configMap"]["name"])
            )
            self._project(source, found["data"], 0o644)
        elif "projected" in volume:
            files = {
                item["path"]: self._secrets[each["secret"]["name"]][item["key"]]
                for each in volume["projected"]["sources"]
                for item in each["secret"]["items"]
            }
            self._project(source, files, volume["projected"]["defaultMode"])
        else:
            assert "emptyDir" in volume
            source.chmod(0o777)
        return _mount("bind", mount["mountPath"], f"rbind {'ro' if mount.get('readOnly') else 'rw'}", source)

    def _project(self, folder: Path, files: Mapping[str, str], mode: int) -> None:
        """Each file is a link into `..data`, and belongs to root and the pod's fsGroup."""
        (folder / "..data").mkdir()
        for name, content in files.items():
            path = folder / "..data" / name
            path.write_text(content)
            path.chmod(mode)
            os.chown(path, 0, self._security.get("fsGroup", 0))
            (folder / name).symlink_to(f"..data/{name}")
