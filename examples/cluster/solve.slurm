#!/bin/bash
# One rank for each GPU: sbatch solve.slurm scene.txt solved.txt
#
# A job that is requeued, or submitted again, goes on from its checkpoint. The time limit leaves ten
# minutes to write the result. Where Slurm's default is not PMIx, give srun --mpi=pmix.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=02:00:00
#SBATCH --requeue

srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  piazzi solve "$1" --output "$2" --checkpoint "$2.checkpoint" --resume --time-limit 6600
