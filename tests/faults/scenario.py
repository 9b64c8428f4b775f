"""What kind of cluster a seed runs on, and with what kind of load."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scenario:
    three_brokers: bool = False
    sentinel: bool = False
    flows: bool = False  # Many tenants, needs and sessions have backlogs that are longer than a window.

    @staticmethod
    def of(seed: int) -> "Scenario":
        """The periods have no common factor, so any 30 seeds in a row have every combination."""
        return Scenario(three_brokers=seed % 5 == 0, sentinel=seed % 3 == 0, flows=seed % 2 == 0)

    def __str__(self) -> str:
        parts = {"three brokers": self.three_brokers, "Sentinel": self.sentinel, "many flows": self.flows}
        return " and ".join(name for name, is_set in parts.items() if is_set) or "plain"
