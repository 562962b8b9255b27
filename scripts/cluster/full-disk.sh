#!/bin/bash
# Fills a real file system, to leave from nothing to almost enough for the next checkpoint.
# shellcheck source=scripts/cluster/common.sh
. "$(dirname "$0")/common.sh"
isolate
enter_scratch
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader

disk=/run/disk
mkdir "$disk"
mount -t tmpfs -o size=4m tmpfs "$disk"
for launcher in env "mpirun --oversubscribe -n 3"; do
    read -ra run <<<"$launcher resolvent run"
    run+=("$(shipped ct)" "solution.shape=[64,64]" subsets.count=4 "output.file=$disk/out.h5")
    expect 0 "${run[@]}" --restart stop.passes=6 'output.export=["unbroken.npy"]'
    expect 0 "${run[@]}" --restart stop.passes=3
    cp "$disk/out.h5" good.h5
    size=$(stat -c %s good.h5)
    for room in 0 4096 8192 16384 32768 $((size / 2)) $((size - 8192)); do
        cat /dev/zero >"$disk/filler" 2>/dev/null || truncate -s "-$room" "$disk/filler"
        status=0
        timeout 120 "${run[@]}" stop.passes=6 >log 2>&1 || status=$?
        [[ $status = [12] ]] || fail "status $status with $room bytes free"
        grep -q '^error: .*cannot write .*out.h5: No space left on device' log || fail "no clear message with $room bytes free"
        cmp good.h5 "$disk/out.h5" || fail "the checkpoint changed"
        rm "$disk/filler"
        [ "$(ls -A "$disk")" = out.h5 ] || fail "files were left: $(ls -A "$disk")"
    done
    expect 0 "${run[@]}" stop.passes=6 'output.export=["resumed.npy"]'
    cmp resumed.npy unbroken.npy || fail "the resumed run differs"
    echo "ok: a full disk under \`$launcher\` keeps the checkpoint"
done
