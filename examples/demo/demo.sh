#!/bin/sh
# Shows the fault and the cure on a simulated laptop. It needs gpupin and gpusim on PATH; "make demo" sees to that.
set -eu
cd "$(dirname "$0")"

show() {
	printf '\n# %s\n$ %s\n' "$1" "$2"
	gpusim --quiet laptop -- sh -c "$2"
}

echo "# This laptop and its two GPUs are SIMULATED, by gpusim."
show "Each API numbers the cards its own way." "gpupin list"
show "An unmodified program takes the GPU that claims the most memory: the wrong one." "python3 job.py"
show "CUDA's mask does not help." "CUDA_VISIBLE_DEVICES=0 python3 job.py"
show "Pinned, it lands on the right one." "gpupin run --gpu GTX -- python3 job.py"
show "So would a program that uses any other API." "gpupin run --gpu GTX -- gpupin check"
