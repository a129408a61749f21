#!/usr/bin/env bash
# A daemon on each node beside one trainer per GPU, with each step spelt out:
#
#   sbatch deploy/slurm/many_nodes.sbatch python train.py
#
# `stoker run -- srun "$@"` does the same, and also restarts daemons that die.
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --gpus-per-node=4
set -euo pipefail

# With a name set, trainers wait for the daemon instead of starting their own.
export STOKER_SERVICE=$SLURM_JOB_ID

# --overlap shares the trainers' CPUs, and --mem=0 their memory. -K1 ends all daemons if one dies.
# The GPUs are shared too, so that the daemon can report their use. Before Slurm 22.05 they cannot
# be: there, add --gres=none.
env -u SLURM_GPUS_PER_NODE srun --mpi=pmix --overlap -K1 --mem=0 \
  --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
  --cpus-per-task=$((SLURM_NTASKS_PER_NODE * SLURM_CPUS_PER_TASK)) stokerd &
daemons=$!
trap 'stoker stop || kill "$daemons"; wait' EXIT

srun --overlap -K1 --ntasks="$SLURM_NTASKS" --ntasks-per-node="$SLURM_NTASKS_PER_NODE" \
  --cpus-per-task="$SLURM_CPUS_PER_TASK" "$@"
