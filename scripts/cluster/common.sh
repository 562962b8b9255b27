# shellcheck shell=bash
# What the cluster tests share. Each takes the program's path, and works in a folder of its own.
set -euo pipefail

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
program=$(realpath "${1:?give the path of the resolvent program}")
PATH=$(dirname "$program"):$PATH
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1

fail() {
    echo "FAILED: $*. The logs are in $PWD" >&2
    exit 1
}

need() {
    command -v "$1" >/dev/null || fail "this test needs $1 (Debian: $2)"
}

# Starts the calling script again with its own network, mounts, host name and process table, so that
# it can reach nothing outside and everything that it starts ends with it.
isolate() {
    if [ $$ != 1 ]; then
        [ "$(id -u)" = 0 ] || fail "this test makes namespaces, so it needs root"
        need ip iproute2
        exec unshare --net --uts --pid --mount-proc --kill-child bash "$0" "$program"
    fi
    ip link set lo up
    mount -t tmpfs tmpfs /run
}

# The folder stays if the test fails.
enter_scratch() {
    scratch=$(mktemp -d)
    trap '[ $? != 0 ] || rm -rf "$scratch"' EXIT
    cd "$scratch"
}

# await SECONDS COMMAND...: waits until the command succeeds.
await() {
    local end=$((SECONDS + $1))
    shift
    until "$@"; do
        [ "$SECONDS" -lt "$end" ] || fail "gave up waiting for: $*"
        sleep 0.2
    done
}

# expect STATUS COMMAND...: runs it into `log`.
expect() {
    local wanted=$1 status=0
    shift
    "$@" >log 2>&1 </dev/null || status=$?
    [ "$status" = "$wanted" ] || { tail log >&2; fail "status $status, not $wanted, from: $*"; }
}

# The passes that a stopped run's log gives, rounded up.
passes_in() {
    sed -n 's/^checkpointed .* after \([0-9.]*\) passes.*/\1/p' "$1" | awk 'END { print int($1) + 1 }'
}

shipped() {
    echo "$project/configs/$1.toml"
}
