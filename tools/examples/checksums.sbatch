#!/bin/bash
# usage: sbatch --nodes N checksums.sbatch DATASET RESULTS [POOL]
#
# Copies DATASET into the memory of the job's nodes, has each task work on its share of the files,
# and copies the dataset with the results to RESULTS. Put your own program in place of sha256sum.
#SBATCH --job-name checksums
set -euo pipefail

scratch=/tmp/scratch.$SLURM_JOB_ID
dmafs job start "$scratch" --pool "${3:-1G}" --in "$1"

mkdir "$scratch/sums"
# Slurm cannot enter a user's FUSE mount, so the tasks change to it themselves.
# shellcheck disable=SC2016 # each task expands its own variables
srun env --chdir "$scratch" dmafs run bash -c '
	find . -path ./sums -prune -o -type f -print0 | sort -z |
		split --separator="\0" --number="r/$((SLURM_PROCID + 1))/$SLURM_NTASKS" |
		xargs -0 -r sha256sum >"sums/$SLURMD_NODENAME.$SLURM_PROCID"'

dmafs job stop "$scratch" --out "$2"
