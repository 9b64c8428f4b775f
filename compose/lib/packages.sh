# shellcheck shell=bash disable=SC2034
# The Debian and Ubuntu packages that sandq needs. Uses shell.sh.

build_packages=(gcc libc6-dev cmake ninja-build pkg-config
    libevent-dev libhiredis-dev libjansson-dev librdkafka-dev libseccomp-dev libssl-dev uuid-dev zlib1g-dev)
stack_packages=(default-jre-headless maven ca-certificates redis-server redis-tools kcat curl util-linux)
job_packages=(python3 python3-pip python3-numpy python3-matplotlib)

install_missing() {
    local package missing=()
    command -v dpkg-query >/dev/null || die "this installs Debian or Ubuntu packages; elsewhere it needs: $*"
    for package in "$@"; do
        dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -cx installed >/dev/null || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    # One dead third-party source fails the update; the installation says whether that matters.
    as_root apt-get update -qq >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${missing[@]}" </dev/null >&2
}
