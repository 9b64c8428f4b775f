"""What `cmake --install` leaves works without the build: the programs, and the shells' completion."""

import pytest

from harness.paths import BUILD


def test_the_programs_run_without_the_build(shell):
    assert shell(f"ls {BUILD}; sandq --local run -c 'print(6 * 7)'; sandq-dispatcher --version").startswith(
        "42\n"
    )


# Each prints what its shell offers at the end of $LINE.
COMPLETIONS = {
    "bash": """source build/share/bash-completion/completions/sandq
        COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _sandq sandq; echo "${COMPREPLY[@]}" """,
    "zsh": """zsh -fc 'fpath=(build/share/zsh/vendor-completions); autoload _sandq
        _describe() { print -l -- ${${(P)2}%%:*} }; words=(${=LINE}); CURRENT=$#words; _sandq'""",
    "fish": """fish -N -c 'source build/share/fish/vendor_completions.d/sandq.fish
        complete -C $LINE' | cut -f1""",
}


@pytest.mark.parametrize("name", COMPLETIONS)
def test_a_shell_completes(shell, name):
    for line, offered in {
        "sandq session re": ["renew"],
        "sandq --kafka run submit --resum": ["--resume"],
    }.items():
        assert shell(f"export LINE='{line}'\n{COMPLETIONS[name]}").split() == offered
