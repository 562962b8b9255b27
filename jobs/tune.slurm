#!/bin/bash
# Tuning that saves its trials before the time limit, and queues itself again until it is finished.
#
#     sbatch jobs/tune.slurm CONFIG [KEY=VALUE]...
#
#SBATCH --job-name=resolvent-tune
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Resolvent also stops by this clock, in case a step and a checkpoint outlast the signal's warning.
SLURM_JOB_END_TIME=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e)
export SLURM_JOB_END_TIME

# Without --wait, the ranks that outlive a dead one would wait for it until the time limit.
srun --mpi=pmix --wait=30 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" resolvent tune "$@"
status=$?

# 75 means checkpointed. The cap ends a job whose set-up leaves no time for a step.
if [ "$status" = 75 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt "${MOST_REQUEUES:-100}" ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
