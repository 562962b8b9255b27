#!/bin/bash
# Fuzzes each parser, or those that are named, for FUZZ_SECONDS each. What it finds is kept in target/fuzz.
set -euo pipefail
cd "$(dirname "$0")"
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/../target}/fuzz

# Start from the versions that the program is built with.
cp ../Cargo.lock .
cargo rustc --quiet -- -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares}
cd "$CARGO_TARGET_DIR"

TMPDIR=$(mktemp -d -p /dev/shm)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
status=0
names=("$@")
[ $# -gt 0 ] || mapfile -t names < <(debug/parsers 2>/dev/null)
for name in "${names[@]}"; do
    mkdir -p "corpus/$name"
    if FORMAT=$name CORPUS=corpus/$name debug/parsers "corpus/$name" -max_total_time="${FUZZ_SECONDS:-30}" -max_len=8192 -len_control=0 \
        -timeout=10 -rss_limit_mb=1024 -artifact_prefix="$name-" >"$name.log" 2>&1; then
        echo "$name: $(tail -1 "$name.log")"
    else
        echo "$name: FAILED, see $PWD/$name.log"
        status=1
    fi
done
exit "$status"
