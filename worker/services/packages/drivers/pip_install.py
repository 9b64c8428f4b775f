"""Runs pip, and finds another way if that breaks a module that imported before.

Usage: pip_install.py PIP_COMMAND... -- REQUIREMENT...

pip looks only at the packages that it is asked for, and many bounds are not declared at all, such as the
ABI of numpy that a module was compiled for. So the test is to import. The caller undoes a failed install.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from python_environment import Damage, Environment, find_damage

MAX_ROUNDS = 3
MAX_MODULES_SHOWN = 5

HERE = Path(__file__).parent
USER_BASE = Path.home() / ".local"
SAVED_USER_BASE = Path.home() / ".sandq-install/saved/.local"


def say(text: str) -> None:
    print("sandq:", text, file=sys.stderr, flush=True)


def describe(damage: Damage) -> str:
    names = sorted(damage.errors, key=lambda name: (name.count("."), name))
    lines = [f"\n  {name}: {damage.errors[name]}" for name in names[:MAX_MODULES_SHOWN]]
    if len(names) > MAX_MODULES_SHOWN:
        lines.append(f"\n  and {len(names) - MAX_MODULES_SHOWN} more")
    return "".join(lines)


def keep_versions(before: Environment, damage: Damage) -> set[str]:
    return {f"{name}=={version}" for name, version in before.distributions_of(damage.causes)}


def keep_major_versions(before: Environment, damage: Damage) -> set[str]:
    return {f"{name}=={version.split('.')[0]}.*" for name, version in before.distributions_of(damage.causes)}


def upgrade_broken(before: Environment, damage: Damage) -> set[str]:
    return {f"{name}>{version}" for name, version in before.distributions_of(damage.packages - damage.causes)}


def try_remedy(
    remedy: Callable[[Environment, Damage], set[str]], command: list[str], before: Environment, damage: Damage
) -> bool:
    """Installs again with more requirements, for as long as the remedy has more to add."""
    added: set[str] = set()
    broken: set[str] = set()
    separator = command.index("--")
    for _ in range(MAX_ROUNDS):
        more = remedy(before, damage) - added
        if not more:
            break
        added |= more
        broken |= damage.errors.keys()
        say("trying again with " + " ".join(sorted(added)))
        subprocess.run(["sh", str(HERE / "transaction.sh"), "undo"], check=True)
        # Going back through old releases would otherwise build each one that has no wheel.
        if subprocess.call([*command[:separator], "--prefer-binary", *command[separator:], *sorted(added)]):
            break
        damage = find_damage(before, Environment(USER_BASE), broken)
        if not damage.errors:
            return True
    return False


def main(command: list[str]) -> int:
    status = subprocess.call(command)
    if status != 0:
        return status if status > 0 else 128 - status
    before = Environment(SAVED_USER_BASE)
    damage = find_damage(before, Environment(USER_BASE))
    if not damage.errors:
        return 0
    say("that breaks modules that imported before:" + describe(damage))
    for remedy in (keep_versions, keep_major_versions, upgrade_broken):
        if try_remedy(remedy, command, before, damage):
            return 0
    say("nothing was installed, since it would break modules that imported before:" + describe(damage))
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
