# shellcheck shell=bash
# The parts of tests/run, other than the linters.

# shellcheck disable=SC2034
test_packages=(libcmocka-dev python3-pytest python3-pytest-xdist python3-confluent-kafka python3-redis
    python3-jsonschema python3-yaml python3-pil python3-pip python3-setuptools python3-wheel python3-venv
    git procps iproute2 openssl zsh fish)
long_test_packages=(chromium dpkg-dev file groff-base systemd)
engine_packages=(podman crun mmdebstrap debian-archive-keyring apache2-utils socat iptables)
debian_packages=(mmdebstrap debian-archive-keyring)
qemu_packages=(qemu-system-x86 busybox-static kmod cpio)
pytest=(timeout --foreground --signal INT --kill-after 120 3h /usr/bin/python3 -B -m pytest -p no:cacheprovider)

# Runs a command as root and under the memory cap, with the variables that sudo would drop.
confined() {
    local name variables=("XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}")
    for name in "${!SANDQ_TEST_@}"; do variables+=("$name=${!name}"); done
    as_root env "${variables[@]}" "$(dirname "${BASH_SOURCE[0]}")/capped" "$@"
}

run_unit() {
    local program output code counts
    echo "== unit tests"
    for program in "$SANDQ_TEST_BUILD"/tests/bin/test_*; do
        code=0
        output=$(confined env CMOCKA_MESSAGE_OUTPUT=TAP timeout 300 "$program" 2>&1) || code=$?
        read -ra counts < <(awk '/^(not )?ok .*# SKIP/ { s++; next } /^ok / { p++ } /^not ok / { f++ }
                                 END { print p + 0, f + 0, s + 0 }' <<<"$output")
        ((code == 0 && counts[2] == 0)) || echo "$output"
        echo "${program##*/}: ${counts[0]} ok"
        count "${program##*/}" "$code" "${counts[@]}"
    done
}

# count_pytest WHAT COMMAND...
count_pytest() {
    local log=$SANDQ_TEST_BUILD/pytest.log code=0 counts
    echo "== $1"
    confined "${@:2}" | tee "$log" || code=$?
    read -ra counts < <(grep -aE '[0-9]+ [a-z]+ in [0-9.]+s' "$log" | tail -n 1 | tr -d , | awk '
        { for (i = 2; i <= NF; i++) n[$i] = $(i - 1) }
        END { print n["passed"] + 0, n["failed"] + n["error"] + n["errors"], n["skipped"] + 0 }')
    count "$1" "$code" "${counts[@]}"
}

install_engines() {
    command -v dockerd >/dev/null || [[ -x /usr/sbin/dockerd ]] || engine_packages+=(docker.io)
    install_missing runc "${engine_packages[@]}"
    command -v docker >/dev/null || install_missing docker-cli # a package of its own in Debian 13
}

install_engines_and_compose() {
    install_engines
    tests/scripts/program compose >/dev/null
}

fetch_for_e2e() {
    local image version
    compose/kafka/fetch
    tests/scripts/program registry
    tests/scripts/program runsc
    ! command -v micromamba || { tests/scripts/program kubernetes helm && tests/scripts/program valkey; }
    for version in 3.{8..14}; do ! command -v micromamba || tests/scripts/program python "$version"; done
    for image in small tiny busybox default toolchains; do confined tests/scripts/image "$image"; done
}

# shellcheck disable=SC2154 # tests/run sets `fetching` and `selection`
run_e2e() {
    wait "$fetching" || count_failure "fetching what the end-to-end tests need"
    # Tests wait much of the time, so there are more at once than CPUs.
    (($#)) || set -- --numprocesses "$(($(nproc) < 4 ? $(nproc) + 2 : 6))" --dist loadgroup
    count_pytest "end-to-end tests" "${pytest[@]}" "${selection[@]}" "$@"
}

run_debian() {
    local release code
    install_missing "${debian_packages[@]}"
    for release in 12 13; do
        [[ $(source /etc/os-release && echo "$ID ${VERSION_ID:-}") != "debian $release" ]] || continue
        echo "== the quickstart and a batch on Debian $release"
        code=0
        confined tests/scripts/debian "$release" env CFLAGS=-Werror tests/scripts/main-job \
            2>"$SANDQ_TEST_BUILD/debian.log" || code=$?
        ((code == 0)) || tail -n 60 "$SANDQ_TEST_BUILD/debian.log"
        count "Debian $release" "$code" $((code == 0)) 0 0
    done
}

run_soak() {
    count_pytest "the soak" "${pytest[@]}" --soak --capture=no "$@"
}

run_qemu() {
    (($#)) || set -- tests/e2e/*/test_{limits,usage,doctor,process_trees,engine_cgroups,pods,worker_memory,tenant_cpu}.py
    install_missing "${qemu_packages[@]}"
    install_engines
    ! command -v micromamba >/dev/null || tests/scripts/program kubernetes helm >/dev/null
    { tests/qemu/kernel && tests/scripts/program runsc && confined tests/scripts/image busybox; } >/dev/null
    count_pytest "tests on cgroup v2" tests/qemu/boot \
        env SANDQ_TEST_BUILD="$SANDQ_TEST_BUILD" SANDQ_TEST_TIMEOUT=300 SANDQ_TEST_EMULATED=1 \
        XDG_CACHE_HOME="${XDG_CACHE_HOME:-$HOME/.cache}" TMPDIR=/var/tmp \
        tests/scripts/capped "${pytest[@]}" --color=no -m "not servers and (emulated or not engine)" "$@"
}
