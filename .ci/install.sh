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

# need_server COMMAND: installing a server's package would start it and enable it at boot, so this
# installs only its libraries and unpacks the package under target/.
need_server() {
    local home=$PWD/target/ci-servers libraries
    PATH=$PATH:/usr/sbin:$home/usr/sbin:$home/usr/bin
    command -v "$1" >/dev/null && return
    as_root apt-get update -qq
    mapfile -t libraries < <(LC_ALL=C apt-cache depends "$1" | awk '/^ *Depends: lib/ { print $2 }')
    apt_install --no-upgrade "${libraries[@]}"
    mkdir -p "$home"
    (cd "$home" && apt-get download -qq "$1" && dpkg-deb --extract "$1"_*.deb . && rm "$1"_*.deb)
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
