#!/usr/bin/env bash
# Run a problem across hosts:  hostfile.sh HOSTFILE RANKS PROBLEM.toml RESULT.h5 [MPIEXEC OPTION...]
#
# HOSTFILE names one host on each line. Each must be reachable by ssh without a password, and must see
# wadmm and this folder at the same paths. Run it again to resume from the checkpoint.
set -euo pipefail
[ $# -ge 4 ] || { echo "usage: $0 HOSTFILE RANKS PROBLEM.toml RESULT.h5 [MPIEXEC OPTION...]" >&2; exit 2; }
hosts=$1 ranks=$2 problem=$3 result=$4
shift 4

exec mpiexec -hostfile "$hosts" -n "$ranks" "$@" \
    "$(command -v wadmm)" run --output="$result" --checkpoint="$result.checkpoint" -- "$problem"
