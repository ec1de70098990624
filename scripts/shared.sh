# shellcheck shell=bash
# What the scripts have in common. Source it; it leaves the working directory alone.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/target/venv

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        has sudo || die "this needs root, and there is no sudo: $*"
        sudo "$@"
    fi
}

# Installs those of the named Debian packages that are missing.
install_packages() {
    if ! has apt-get; then
        say "Not a Debian system, so these are taken to be installed: $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# Makes the Python environment, and brings it up to date when the requirements have changed.
make_venv() {
    local wanted=$ROOT/scripts/requirements.txt installed=$VENV/requirements.txt
    cmp -s "$wanted" "$installed" && return
    install_packages python3-venv
    say "Installing Python packages into $VENV"
    [[ -x $VENV/bin/pip ]] || python3 -m venv "$VENV"
    "$VENV/bin/pip" install --quiet --disable-pip-version-check --requirement "$wanted" >&2
    cp "$wanted" "$installed"
}

require_rust() {
    has cargo || die "cargo is not on the PATH: install Rust first"
    # Some dependencies hold C code.
    install_packages build-essential
}

# Sets BINARY to the program that PARQUETFS names, or else to a fresh release build.
choose_binary() {
    if [[ -n ${PARQUETFS:-} ]]; then
        [[ -x $PARQUETFS ]] || die "$PARQUETFS is not a program"
        BINARY=$(realpath "$PARQUETFS")
    else
        require_rust
        say "Building parquetfs"
        (cd "$ROOT" && cargo build --release --locked)
        BINARY=$(cd "$ROOT" && realpath "${CARGO_TARGET_DIR:-target}/release/parquetfs")
    fi
    export BINARY
}
