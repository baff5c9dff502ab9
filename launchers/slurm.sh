#!/usr/bin/env bash
# Run a problem under Slurm:  sbatch --ntasks=64 --time=4:00:00 slurm.sh PROBLEM.toml RESULT.h5
#
# Two minutes before the time limit it saves a checkpoint, and puts itself back in the queue.
# SLURM_MPI_TYPE chooses how ranks find each other: pmi2 suits MPICH, and pmix suits Open MPI.
#SBATCH --job-name=wadmm
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail
[ $# -eq 2 ] || { echo "usage: sbatch [OPTION...] slurm.sh PROBLEM.toml RESULT.h5" >&2; exit 2; }

out_of_time=false
# scancel signals the ranks and not this script. A signal to srun itself would kill them at once.
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

srun --mpi="${SLURM_MPI_TYPE:-pmi2}" wadmm run --output="$2" --checkpoint="$2.checkpoint" -- "$1" &
step=$!
wait "$step"
status=$?
if $out_of_time; then  # the trap cut that wait short
    wait "$step"
    status=$?
    [ "$status" -eq 0 ] || exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
