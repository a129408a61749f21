#!/usr/bin/env bash
# Four trainers on one node, which share one daemon:
#
#   sbatch deploy/slurm/one_node.sbatch python train.py
#
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --gpus-per-node=4
set -euo pipefail

# -K1 ends all trainers if one fails. Some Slurm versions do not pass -c on by themselves.
stoker run -- srun -K1 --cpus-per-task="$SLURM_CPUS_PER_TASK" "$@"
