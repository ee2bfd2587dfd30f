# shellcheck shell=bash
# Installers for the steps to source. Each does nothing when its tool is already there.

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_install() {
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

# need COMMAND [PACKAGE]: the Debian package is named like the command unless given.
need() {
    command -v "$1" >/dev/null || apt_install "${2:-$1}"
}

# Debian's compiler is older than the crate's rust-version, so Rust comes from rustup.
need_rust() {
    need cc build-essential
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    if ! command -v cargo >/dev/null; then
        need rustup
        rustup default stable
    fi
    cargo fmt --version >/dev/null 2>&1 || rustup component add rustfmt
    cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
}

# Puts the tools of .ci/requirements.txt on PATH.
need_python_tools() {
    local venv=$PWD/target/ci-venv
    if ! cmp -s .ci/requirements.txt "$venv/requirements.txt"; then
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r .ci/requirements.txt
        cp .ci/requirements.txt "$venv"
    fi
    PATH=$venv/bin:$PATH
}
