#!/usr/bin/env bash
# One torchrun on each node, which starts a trainer per GPU:
#
#   sbatch deploy/slurm/torchrun.sbatch train.py
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --mem-per-cpu=4G
#SBATCH --gpus-per-node=4
set -euo pipefail

# The port follows the job's id, so that two jobs on one node do not meet.
first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
meeting=$first_node:$((20000 + SLURM_JOB_ID % 10000))

stoker run -- srun -K1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node=4 \
  --rdzv-backend=c10d --rdzv-endpoint="$meeting" --rdzv-id="$SLURM_JOB_ID" "$@"
