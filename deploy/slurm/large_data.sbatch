#!/usr/bin/env bash
# Data that is larger than the nodes' memory, or in an object store, kept on their own disks:
#
#   sbatch deploy/slurm/large_data.sbatch python train.py
#
# Set LOCAL_SCRATCH to the folder where your site mounts each node's disk. In one that outlasts the
# job, the next job on that node finds the files again. $SLURM_TMPDIR and the like are wiped.
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --gpus-per-node=4
set -euo pipefail

# The size is for each node. Many sites have you reserve it too, with `#SBATCH --tmp=500G`.
stoker run --disk-cache "${LOCAL_SCRATCH:-/tmp}" --disk-cache-size 500G -- \
  srun -K1 --cpus-per-task="$SLURM_CPUS_PER_TASK" "$@"
