#!/usr/bin/env bash
# Run a problem under PBS:
#
#   qsub -l select=2:ncpus=32:mpiprocs=32 -v PROBLEM=problem.toml,RESULT=result.h5 pbs.sh
#
# Ask for as many ncpus as mpiprocs, or the ranks of a node share one core.
# PBS sends SIGTERM at the time limit, which saves a checkpoint. Submit it again to resume.
#PBS -N wadmm
#PBS -l select=1:ncpus=4:mpiprocs=4
#PBS -V
#PBS -r y
#PBS -j oe
set -euo pipefail
cd "$PBS_O_WORKDIR"

exec mpiexec -hostfile "$PBS_NODEFILE" -n "$(wc -l < "$PBS_NODEFILE")" \
    "$(command -v wadmm)" run --output="${RESULT:?}" --checkpoint="$RESULT.checkpoint" -- "${PROBLEM:?}"
