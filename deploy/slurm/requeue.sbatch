#!/usr/bin/env bash
# A run that outlasts the time limit, by going back into the queue:
#
#   sbatch deploy/slurm/requeue.sbatch python train.py
#
# Five minutes before the limit, every step gets SIGUSR1. The daemons serve on. The trainers are to
# save a checkpoint with loader.state_dict() and exit with code 75, and to load it when they start.
# With STOKER_DISK_CACHE set to a node-local folder, they also find their files there again.
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --gpus-per-node=4
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

# Without -K0 and --wait=0, the first trainer to exit could get one that is still saving killed.
stoker run -- srun -K0 --wait=0 --cpus-per-task="$SLURM_CPUS_PER_TASK" "$@"
code=$?
((code == 75)) || exit "$code"
scontrol requeue "$SLURM_JOB_ID"
