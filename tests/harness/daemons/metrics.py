"""What a daemon's /metrics says, once `promtool` has accepted it."""

import re
from collections import Counter
from collections.abc import Iterable

from ..paths import program
from ..system.process import run_to_success
from ..waiting import TIMEOUT
from .daemon import Daemon

_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def promtool(*words: object, stdin: str = "") -> None:
    run_to_success(program("promtool"), *words, input=stdin, timeout=TIMEOUT)


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: match[1].replace("n", "\n"), text)


class Metrics:
    """The metrics of some daemons together. Names are given without `sandq_`."""

    def __init__(self, daemons: Iterable[Daemon]) -> None:
        self._pages: list[str] = []
        self._series: list[tuple[str, dict[str, str], float]] = []
        for daemon in daemons:
            status, page = daemon.get("/metrics")
            assert status == 200, page
            self._pages.append(page)
            for name, labels, value in re.findall(r"^sandq_(\w+)({.*})? (\S+)$", page, re.MULTILINE):
                pairs = {label: _unescape(text) for label, text in _LABEL.findall(labels)}
                self._series.append((name, pairs, float(value)))

    @property
    def names(self) -> set[str]:
        return {name for name, _, _ in self._series}

    def check(self) -> None:
        for page in self._pages:
            promtool("check", "metrics", stdin=page)

    def total(self, name: str, **wanted: str) -> float:
        assert any(f"sandq_{name}" in page for page in self._pages), name
        return sum(
            value for each, labels, value in self._series if each == name and wanted.items() <= labels.items()
        )

    def by(self, name: str, label: str) -> Counter[str]:
        sums: Counter[str] = Counter()
        for each, labels, value in self._series:
            if each == name:
                sums[labels[label]] += round(value)
        return sums
