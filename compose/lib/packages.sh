# shellcheck shell=bash disable=SC2034
# The Debian and Ubuntu packages that sandq needs. Uses shell.sh.

build_packages=(gcc libc6-dev cmake ninja-build pkg-config libarchive-dev libcurl4-openssl-dev
    libevent-dev libhiredis-dev libicu-dev libjansson-dev librdkafka-dev libseccomp-dev libssl-dev libxml2-dev
    uuid-dev zlib1g-dev python3-pip npm) # The build asks pip and npm for their default indexes.
stack_packages=(default-jre-headless maven ca-certificates redis-server redis-tools kcat curl jq util-linux)

# image_packages NAME...
# Prints the packages of these images of compose/images. With them, the `host` image runs the same languages.
image_packages() {
    local name
    for name in "$@"; do cat "$(dirname "${BASH_SOURCE[0]}")/../images/$name/packages"; done | sort -u
}

# Prints the name of every installed package, and the names that it stands in for: Node's own package of
# nodejs provides npm, and installing Debian's npm would remove it.
installed_packages() {
    dpkg-query --show --showformat '${db:Status-Status} ${Package}, ${Provides}\n' |
        sed -n 's/^installed //p' | tr , '\n' | awk '{ print $1 }'
}

# Passes on those lines of its input that name no installed package.
not_installed() {
    sort -u | comm -23 - <(installed_packages | sort -u)
}

install_missing() {
    local wanted
    command -v dpkg-query >/dev/null || die "this installs Debian or Ubuntu packages; elsewhere it needs: $*"
    mapfile -t wanted < <(printf '%s\n' "$@" | not_installed)
    ((${#wanted[@]})) || return 0
    echo "Installing ${wanted[*]}" >&2
    # One dead third-party source fails the update; the installation says whether that matters.
    as_root apt-get update -qq >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${wanted[@]}" </dev/null >&2
}
