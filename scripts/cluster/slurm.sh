#!/bin/bash
# Starts a Slurm of its own, and submits the scripts in jobs/ to it. CASES picks some of the tests.
# shellcheck source=scripts/cluster/common.sh
. "$(dirname "$0")/common.sh"
PATH=$PATH:/usr/sbin
need slurmctld slurm-wlm
need munged munge
isolate
enter_scratch

start_slurm() {
    # Slurm looks its host up in a way that needs some address other than 127.0.0.1.
    ip address add 127.0.0.2/8 dev lo
    hostname localhost
    export SLURM_CONF=/run/slurm.conf OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
    mkdir /run/munge /run/state /run/spool
    echo CgroupPlugin=cgroup/v1 >/run/cgroup.conf
    # A requeued job waits until its old credential has expired.
    cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=test Nodes=localhost Default=YES
END
    (umask 077 && head -c 128 /dev/urandom >/run/munge/key)
    munged --force --key-file=/run/munge/key --log-file=/run/munge/log --seed-file=/run/munge/seed
    slurmctld
    slurmd
    await 60 is_node_idle
}

is_node_idle() { [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; }
is_queue_empty() { [ -z "$(squeue --noheader)" ]; }
field() { scontrol show job "$job" | sed -n "s/.* $1=\([^ ]*\).*/\1/p" | sort -u | xargs; }

# submit SCRIPT [SBATCH_OPTION]... -- ARGUMENT...: the script as it is shipped, on this one small node.
submit() {
    local script=$1 options=()
    while shift && [ "$1" != -- ]; do options+=("$1"); done
    job=$(sbatch --parsable --nodes=1 --cpus-per-task=1 --output=job.log "${options[@]}" "$project/jobs/$script.slurm" "${@:2}")
}

# ends STATE: waits for the job, and for any requeues.
ends() {
    await 1200 is_queue_empty
    [ "$(field JobState)" = "$1" ] || fail "the job is $(field JobState), not $1"
}

ct=("$(shipped ct)" stop.tolerance=0 parallel.threads=1 subsets.count=4)
two=(--ntasks-per-node=2)
on_two=(srun --mpi=pmix --ntasks=2 resolvent)

# Sets `passes` to what the launcher that follows manages in this time, with the result in unbroken.npy.
work_for() {
    expect 75 "${@:2}" run "${ct[@]}" output.file=unbroken.h5 stop.passes=1e9 "stop.wall_time=$1"
    passes=stop.passes=$(passes_in log)
    expect 0 "${@:2}" run "${ct[@]}" output.file=unbroken.h5 "$passes" --restart 'output.export=["unbroken.npy"]'
}

test_time_limit() {
    work_for 75s "${on_two[@]}"
    # With --restart, which must not make each requeue start again.
    submit run "${two[@]}" --time=1 --signal=USR1@15 -- "${ct[@]}" "$passes" --restart 'output.export=["requeued.npy"]'
    ends COMPLETED
    grep -q '^checkpointed (signal)' job.log || fail "the job was never signalled"
    cmp requeued.npy unbroken.npy || fail "the requeued run differs"
    echo "ok: a run of $(awk '/ s  pass/ { s = $1 } END { print s }' job.log) s under a limit of 60 s was requeued $(field Restarts) times, and has the unbroken run's bits"
}

test_late_signal() {
    # A signal that the program ignores stands for a warning that is too short.
    MOST_REQUEUES=1 submit run --ntasks-per-node=1 --time=1 --signal=URG@1 -- "${ct[@]}" stop.passes=1e9
    ends FAILED
    [ "$(grep -c '^checkpointed (wall-time)' job.log) $(field ExitCode)" = "2 75:0" ] || fail "the clock did not stop it twice"
    echo "ok: with no warning the clock stops a run, and MOST_REQUEUES ends its requeues"
}

test_sweep() {
    work_for 10s resolvent
    submit sweep --array=0-1 -- "${ct[@]}" "$passes" regulariser.0.weight=12.0,6.0 'output.export=["x.npy"]' output.checkpoint_every=1s
    # The last task is the one that shares its number with the array.
    await 120 test -e ct.sweep/weight=6.0.result.h5
    scancel --signal=USR1 "${job}_1"
    ends COMPLETED
    [ "$(field Restarts)" = "0 1" ] || fail "the tasks were requeued $(field Restarts) times"
    [ "$(grep -c '^[0-9.]*,passes,' ct.sweep/table.csv)" = 2 ] || fail "the table is incomplete"
    cmp ct.sweep/weight=12.0.x.npy unbroken.npy || fail "the sweep's run differs"
    echo "ok: one task of a sweep's array was requeued alone, and the table is complete"
}

test_tune() {
    local tune=("$(shipped tune-mri)" parallel.threads=1 'solution.shape=[192,192]' tune.trials=24)
    expect 0 "${on_two[@]}" tune "${tune[@]}" output.file=unbroken.tune.h5
    submit tune "${two[@]}" -- "${tune[@]}"
    await 300 grep -qs ' trial   3 ' job.log
    scancel --signal=USR1 "$job"
    ends COMPLETED
    [ "$(field Restarts)" = 1 ] || fail "the tuning was requeued $(field Restarts) times"
    diff <(grep '^weight' unbroken.tuned.toml) <(grep '^weight' tune-mri.tuned.toml) || fail "the requeued tuning differs"
    grep -q '^weight' tune-mri.tuned.toml || fail "no weights were learned"
    echo "ok: a tuning was requeued, and learned the unbroken one's weights"
}

test_failures() {
    submit run "${two[@]}" -- "${ct[@]}" stop.pases=3
    ends FAILED
    [ "$(field Restarts) $(field ExitCode)" = "0 2:0" ] || fail "a bad config did not just fail"

    submit run "${two[@]}" -- "${ct[@]}" stop.passes=1e9 output.checkpoint_every=1s
    await 120 test -e ct.result.h5
    scancel "$job"
    ends CANCELLED
    grep -q '^checkpointed (signal)' job.log || fail "scancel left no checkpoint"

    rm job.log
    submit run "${two[@]}" -- "${ct[@]}" stop.passes=1e9
    await 120 grep -qs ' s  pass' job.log
    kill -KILL "$(scontrol listpids "$job" | awk '$3 == 0 && $5 == 1 { print $1 }')"
    await 120 is_queue_empty
    ends FAILED
    echo "ok: a bad config fails, scancel checkpoints, a dead rank ends the job, and none is requeued"
}

start_slurm
for name in ${CASES:-time_limit late_signal sweep tune failures}; do
    mkdir "$scratch/$name"
    cd "$scratch/$name"
    "test_$name"
done
