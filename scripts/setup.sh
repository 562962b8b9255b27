#!/bin/sh
# Installs the system packages that the build needs, or names them where it may not install.
set -eu

debian="build-essential pkg-config libopenmpi-dev openmpi-bin libhdf5-dev libclang-dev"
fedora="gcc pkgconf openmpi-devel hdf5-devel clang-devel"

has() { command -v "$1" >/dev/null 2>&1; }

has_libclang() {
    [ -n "${LIBCLANG_PATH:-}" ] && return
    for library in /usr/lib/llvm-*/lib/libclang.* /usr/lib64/libclang.* /usr/lib/libclang.* \
        /Library/Developer/CommandLineTools/usr/lib/libclang.*; do
        [ -e "$library" ] && return
    done
    return 1
}

missing=""
has cc || missing="$missing, a C compiler"
{ has mpicc && has mpirun; } || missing="$missing, MPI"
[ -n "${HDF5_DIR:-}" ] || pkg-config --exists hdf5 2>/dev/null || has h5cc || missing="$missing, HDF5"
has pkg-config || missing="$missing, pkg-config"
has_libclang || missing="$missing, libclang"
[ -n "$missing" ] || exit 0

as_root=""
[ "$(id -u)" = 0 ] || as_root="sudo -n"
if has apt-get && $as_root true 2>/dev/null; then
    echo "Installing ${missing#, }"
    $as_root apt-get update -qq
    # shellcheck disable=SC2086 # The list is meant to split into words.
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $debian
    exit
fi

cat >&2 <<END
Resolvent needs ${missing#, }, and may not install them here. Install them, or load their modules:
  Debian, Ubuntu:  sudo apt-get install $debian
  Fedora, RHEL:    sudo dnf install $fedora && module load mpi
  macOS:           brew install pkgconf open-mpi hdf5
HDF5_DIR and LIBCLANG_PATH point to copies elsewhere.
END
exit 1
