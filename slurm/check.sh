#!/usr/bin/env bash
# Sweeps, time limits, requeues and srun on a real Slurm of one node. Needs what cluster.sh needs, and
# `make test`'s .venv. Arguments go to pytest.
#
#   sudo slurm/check.sh
set -euo pipefail
cd "$(dirname "$0")/.."
export OMP_NUM_THREADS=1  # runs are compared bit for bit
exec slurm/cluster.sh .venv/bin/python -m pytest -v slurm/test_cluster.py "$@"
