"""Renders the chart with the real Helm."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any
from unittest import SkipTest

import yaml  # type: ignore[import-untyped]

from ..paths import ROOT, program
from ..snippets import snippets_of
from ..waiting import TIMEOUT

CHART = ROOT / "packaging/helm/sandq"
GUIDE = "docs/guides/kubernetes.md"

Manifest = dict[str, Any]
Values = dict[str, Any]

REQUIRED: Values = {
    "image": {"repository": "localhost/sandq/sandq"},
    "settings": {"kafka": "kafka:9092", "redis": "redis://redis:6379"},
}


def tool(name: str) -> str:
    """The path of helm, kubectl, etcd, kube-apiserver or kube-controller-manager."""
    try:
        return program("kubernetes", name)
    except subprocess.CalledProcessError:
        if shutil.which("micromamba"):
            raise
        raise SkipTest(f"there is no {name}, and no micromamba to fetch it with") from None


def documented(containing: str) -> Any:
    """The guide's one block of YAML that has this text."""
    (text,) = (
        each.text for each in snippets_of(GUIDE) if each.language == "yaml" and containing in each.text
    )
    return yaml.safe_load(text)


def value_flags(folder: Path, *layers: Values) -> list[str]:
    """Writes each layer to a file, since Helm reads a file's numbers differently from those of --set."""
    paths = [folder / f"values-{index}.json" for index in range(len(layers))]
    for path, layer in zip(paths, layers, strict=True):
        path.write_text(json.dumps(layer))
    return [f"--values={path}" for path in paths]


class Release:
    """The objects of a release, by their kind and their daemon."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.objects: list[Manifest] = list(filter(None, yaml.safe_load_all(text)))

    def get(self, kind: str, component: str | None = None) -> Manifest:
        (found,) = (
            each
            for each in self.objects
            if each["kind"] == kind
            and each["metadata"]["labels"].get("app.kubernetes.io/component") == component
        )
        return found

    def pod(self, component: str) -> Any:
        return self.get("Deployment", component)["spec"]["template"]


class ChartRefusedError(Exception):
    pass


def render(folder: Path, *layers: Values, name: str = "jobs", flags: tuple[str, ...] = ()) -> Release:
    """The layers go over the values that every release needs."""
    command = [tool("helm"), "template", name, str(CHART), "--namespace=code"]
    command += [*value_flags(folder, REQUIRED, *layers), *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)
    if done.returncode != 0:
        raise ChartRefusedError(done.stderr)
    return Release(done.stdout)
