#!/bin/bash
# A sweep, shared over the tasks of an array. Each queues itself again until its share is finished.
#
#     sbatch jobs/sweep.slurm CONFIG KEY=A,B,C...
#
#SBATCH --job-name=resolvent-sweep
#SBATCH --array=0-7
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# One task's SLURM_JOB_ID is also the array's, and would name them all.
task=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID

# Resolvent also stops by this clock, in case a step and a checkpoint outlast the signal's warning.
SLURM_JOB_END_TIME=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$task" --format=%e)
export SLURM_JOB_END_TIME

# Without --wait, the ranks that outlive a dead one would wait for it until the time limit.
srun --mpi=pmix --wait=30 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" resolvent sweep "$@"
status=$?

# 75 means checkpointed. The cap ends a job whose set-up leaves no time for a step.
if [ "$status" = 75 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt "${MOST_REQUEUES:-100}" ]; then
    scontrol requeue "$task"
fi
exit "$status"
