#!/bin/bash
# Every kind of problem on 16 ranks against one, also with more ranks than blocks; then a signal and a resume.
#
#     scripts/cluster/ranks.sh PROGRAM [LAUNCHER...]
# shellcheck source=scripts/cluster/common.sh
. "$(dirname "$0")/common.sh"
shift
launch=("${@:-mpirun}")
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
ranks=${RANKS:-16}
enter_scratch

# agree NAME CONFIG [KEY=VALUE]...
agree() {
    local name=$1 run=(resolvent run "$(shipped "$2")" --restart parallel.threads=1 stop.passes=2 "${@:3}")
    expect 0 "${run[@]}" output.file=alone.h5
    expect 0 timeout 900 "${launch[@]}" -n "$ranks" "${run[@]}" output.file=spread.h5 solution.reference=alone.h5 'output.metrics=["error"]'
    local error split
    error=$(sed -n 's/.* error \([^ ]*\).*/\1/p' log | tail -1)
    split=$(sed -n "s/^ranks: $ranks, split: \([^,]*\).*/\1/p" log)
    awk -v error="$error" 'BEGIN { exit !(error ~ /^[0-9]/ && error + 0 < 1e-4) }' || fail "$name differs from one rank by $error"
    [ -n "$split" ] || fail "$name did not run on $ranks ranks"
    echo "ok: $name, $split split, differs from one rank by $error"
}

few=(subsets.count=4)
agree "2D CT" ct 'solution.shape=[128,128]' "${few[@]}"
agree "2D CT held on rank 0" ct 'solution.shape=[128,128]' parallel.spread=false "${few[@]}"
agree "cone-beam CT" ct-cone 'solution.shape=[32,32,32]' parallel.split=slab "${few[@]}"
agree "PET" pet "${few[@]}"
agree "SPECT" spect problem.camera.rows=8 problem.camera.views=32 "${few[@]}"
agree "denoising" denoise
agree "seismic" seismic 'problem.frequencies_hz=[[2],[3]]'
agree "regression" regression
agree "chain CRF" crf
agree "grid CRF" crf-grid problem.generated.side=16
agree "CT of 5 views" ct 'solution.shape=[32,32]' 'problem.angles_deg={start=0,step=36,count=5}'
agree "CT of 3 slices" ct 'solution.shape=[3,32,32]' "${few[@]}"
agree "SPECT of 6 views" spect problem.camera.rows=8 problem.camera.views=6
agree "MRI of 8 coils" mri 'solution.shape=[64,64]'
agree "radial MRI of 2 coils" mri-radial 'solution.shape=[64,64]' problem.radial.samples=128 problem.coils=2
agree "denoising of 6 rows" denoise 'solution.shape=[6,64]'
agree "seismic of 2 shots" seismic 'problem.frequencies_hz=[3]' problem.sources_m.x.count=2
agree "regression of 10 rows" regression problem.generated.rows=10 problem.generated.features=3
agree "grid CRF of 3 images" crf-grid problem.generated.side=16 problem.generated.images=3

run=(resolvent run "$(shipped ct)" parallel.threads=1 'solution.shape=[128,128]' stop.tolerance=0 "${few[@]}")
"${launch[@]}" -n "$ranks" "${run[@]}" stop.passes=1e9 output.checkpoint_every=1 >stopped.log 2>&1 </dev/null &
await 600 test -e ct.result.h5
kill -USR1 $!
expect 75 wait $!
run+=("stop.passes=$(($(passes_in stopped.log) + 2))")
expect 0 "${launch[@]}" -n "$ranks" "${run[@]}" 'output.export=["resumed.npy"]'
grep -q '^resuming' log || fail "the stopped run was not resumed"
expect 0 "${launch[@]}" -n "$ranks" "${run[@]}" 'output.export=["unbroken.npy"]' --restart
cmp resumed.npy unbroken.npy || fail "the resumed run differs"
echo "ok: a signal to the launcher checkpoints, and the resumed run has the unbroken one's bits"
