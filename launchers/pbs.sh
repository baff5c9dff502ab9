#!/usr/bin/env bash
# Run a problem under PBS:  qsub -l select=2:mpiprocs=32 -v PROBLEM=problem.toml,RESULT=result.h5 pbs.sh
#
# PBS sends SIGTERM at the time limit, which saves a checkpoint. Submit it again to resume.
#PBS -N wadmm
#PBS -V
#PBS -r y
#PBS -j oe
set -euo pipefail
cd "$PBS_O_WORKDIR"

exec mpiexec -hostfile "$PBS_NODEFILE" -n "$(wc -l < "$PBS_NODEFILE")" \
    "$(command -v wadmm)" run --output="${RESULT:?}" --checkpoint="$RESULT.checkpoint" -- "${PROBLEM:?}"
