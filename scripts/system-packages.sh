# Sourced by the scripts beside it.

python=${PYTHON:-python3}

say() { echo "gradclinic: $*" >&2; }

# Whether any of these programs is installed.
has() { command -v "$@" >/dev/null; }

install_with_apt() {
    local as_root=()
    [ $# -gt 0 ] || return 0

    if ! has apt-get || { [ "$(id -u)" != 0 ] && ! has sudo; }; then
        say "install these system packages (Debian's names), then run this again: $*"
        exit 1
    fi
    if [ "$(id -u)" = 0 ]; then
        say "installing with apt: $*"
    else
        say "using sudo to install with apt: $*"
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "$@" >&2
}

install_system_packages() {
    local missing=()
    has bwrap || missing+=(bubblewrap)
    has redis-server valkey-server || missing+=(redis-server)
    has setpriv || missing+=(util-linux)
    "$python" -c 'import ctypes; ctypes.CDLL("libseccomp.so.2")' 2>/dev/null || missing+=(libseccomp2)
    [ -x .venv/bin/pip ] || "$python" -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    install_with_apt "${missing[@]}"
}
