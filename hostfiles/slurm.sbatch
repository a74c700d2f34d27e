#!/bin/bash
# A run that queues itself again until it has finished. Slurm tells mpirun the hosts, so there is no hostfile.
#
#   sbatch hostfiles/slurm.sbatch MODEL DATA OUT [more options of train]
#
# `stagecoach plan --nodes N --slurm` prints such a script with sizes that suit your model and nodes.

#SBATCH --job-name=stagecoach
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --hint=nomultithread
#SBATCH --mem=0
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu

model=$1 data=$2 out=$3
shift 3

# Load the modules that stagecoach was built with here.

# mpirun starts one task on each other node, and this would confine all of that node's ranks to the task's cores.
unset SRUN_CPUS_PER_TASK

mpirun -n "$SLURM_NTASKS" --map-by "slot:pe=$SLURM_CPUS_PER_TASK" --bind-to core \
  stagecoach train --model "$model" --data "$data" --out "$out" --resume --time-limit 11h50m "$@"

if [ "$(cat -- "$out/status")" = stopped ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
