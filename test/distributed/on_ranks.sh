#!/usr/bin/env bash
# on_ranks.sh COUNT PROGRAM [STATUS]: runs a test on that many ranks of this machine, over shared
# memory. The job must end with STATUS, or else with success.
set -euo pipefail
# Open MPI's socket paths must be short, which Bazel's are not.
TMPDIR=$(mktemp -d -p /tmp)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR HOME=${HOME:-$TMPDIR} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# These keep it off the network, and its shared memory apart: it names that after mpirun's process id,
# which is the same in every sandbox.
if [[ $(mpirun --version) =~ \ [1-4]\.[0-9]+\.[0-9] ]]; then
  local_only=(--mca plm isolated --mca oob_tcp_if_include lo --mca btl self,vader
    --mca btl_vader_single_copy_mechanism none --mca btl_vader_backing_directory "$TMPDIR")
else
  # Its mpirun refuses the loopback interface while there is another. The tests' tag hides those.
  local_only=(--mca btl self,sm --mca smsc ^cma --mca btl_sm_backing_directory "$TMPDIR")
fi
status=0
# shellcheck disable=SC2016
mpirun -n "$1" --oversubscribe --bind-to none --mca pml ob1 --mca mpi_yield_when_idle 1 \
  "${local_only[@]}" \
  bash -c '((OMPI_COMM_WORLD_RANK == 0)) || unset XML_OUTPUT_FILE; exec "$0" --gtest_brief=1' "$2" ||
  status=$?
((status == ${3:-0}))
