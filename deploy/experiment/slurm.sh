#!/bin/sh
# Submits an experiment as a Slurm array, and a merge that waits for it. Not yet run on a cluster.
# Every node needs dsec on its PATH, and FILE and DIR on a shared file system.
# To finish an interrupted sweep, submit it again: stored runs are not repeated.
set -eu
usage="usage: slurm.sh FILE DIR [SHARDS]"
export DSEC_FILE="${1:?$usage}" DSEC_OUT="${2:?$usage}" DSEC_SHARDS="${3:-8}"

# The single quotes leave the variables for each task to expand.
array=$(sbatch --parsable --job-name=dsec-experiment --export=ALL \
  --array="0-$((DSEC_SHARDS - 1))" --cpus-per-task=4 --mem=8G --time=4:00:00 \
  --wrap='dsec experiment "$DSEC_FILE" --out "$DSEC_OUT" --jobs "$SLURM_CPUS_PER_TASK" --shard "$SLURM_ARRAY_TASK_ID/$DSEC_SHARDS"')

# With afterany the merge also follows a failure, and names the shards that are missing.
sbatch --job-name=dsec-merge --export=ALL --dependency="afterany:${array%%;*}" --time=0:30:00 \
  --wrap='dsec experiment "$DSEC_FILE" --out "$DSEC_OUT" --merge'
