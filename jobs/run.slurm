#!/bin/bash
# A run that checkpoints before the time limit and queues itself again until it is finished.
#
#     sbatch jobs/run.slurm CONFIG [KEY=VALUE]...
#
#SBATCH --job-name=resolvent
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

srun --mpi=pmix --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" resolvent run "$@" &
step=$!

# The signal reaches only this shell. srun passes it on to the ranks, and `wait` returns early.
trap 'kill -USR1 "$step"; signalled=1' USR1
while :; do
    signalled=0
    wait "$step"
    status=$?
    [ "$signalled" = 1 ] || break
done

[ "$status" = 75 ] || exit "$status"
scontrol requeue "$SLURM_JOB_ID"
