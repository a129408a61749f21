#!/usr/bin/env bash
# Four runs of one GPU each. The command gets `--seed N`, to pass on to its DataLoader:
#
#   sbatch deploy/slurm/array.sbatch python train.py
#
#SBATCH --array=0-3
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --gpus=1
set -euo pipefail

# Each task of an array is a job with a daemon of its own. They share the saved listing.
stoker run -- srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "$@" --seed "$SLURM_ARRAY_TASK_ID"
