#!/bin/bash
# A sweep, shared over the tasks of an array. Submit it again to finish what the time limit cut short.
#
#     sbatch jobs/sweep.slurm CONFIG KEY=A,B,C...
#
#SBATCH --job-name=resolvent-sweep
#SBATCH --array=0-7
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120

exec resolvent sweep "$@"
