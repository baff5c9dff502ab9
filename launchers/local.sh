#!/usr/bin/env bash
# Run a problem on this machine, with a checkpoint:  local.sh RANKS PROBLEM.toml RESULT.h5
set -euo pipefail
[ $# -eq 3 ] || { echo "usage: $0 RANKS PROBLEM.toml RESULT.h5" >&2; exit 2; }

exec wadmm run --ranks "$1" --output="$3" --checkpoint="$3.checkpoint" -- "$2"
