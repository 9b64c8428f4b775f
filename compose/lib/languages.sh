# shellcheck shell=bash
# Tells which languages a stack runs, and how to add the others. Uses packages.sh.

declare -A image_of=([python]=default [javascript]=default [typescript]=default
    [c]=gcc [cpp]=gcc [java]=java [go]=go [rust]=rust [python-vnc]=vnc)

# report_languages <STATUS    where STATUS is what `sandq status --json` prints
report_languages() {
    local found language absent=() images=() packages
    found=$(jq --raw-output '[.. | .languages? | arrays | .[].name] | unique | join(" ")')
    echo "Languages: ${found:-none}"
    for language in $(printf '%s\n' "${!image_of[@]}" | sort); do
        [[ " $found " == *" $language "* ]] || absent+=("$language") images+=("${image_of[$language]}")
    done
    ((${#absent[@]})) || return 0
    packages=$(image_packages "${images[@]}" | not_installed | xargs)
    echo "Not found: ${absent[*]}. To add them:"
    [[ -z $packages ]] || echo "    sudo apt-get install --no-install-recommends $packages"
    echo "    compose/stack down worker-1 worker-2 && compose/stack up"
}
