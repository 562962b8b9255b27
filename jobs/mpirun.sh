#!/bin/sh
# Runs a config to its end on one machine, and draws the result.
#
#     jobs/mpirun.sh RANKS CONFIG [KEY=VALUE]...
#
# To checkpoint and stop, send mpirun SIGUSR1; the same command resumes.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 RANKS CONFIG [KEY=VALUE]..." >&2; exit 2; }
ranks=$1 config=$2
shift 2

# Unbound ranks see every core, and each takes its share as threads.
mpirun -n "$ranks" --bind-to none resolvent run "$config" "$@"

name=$(basename "$config")
result=${name%.*}.result.h5
[ ! -e "$result" ] || resolvent report "$result"
