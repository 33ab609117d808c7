#!/usr/bin/env bash
# Submits debias-jax as a Slurm job that saves before its time is up, and queues itself again.
set -euo pipefail

usage() {
  cat <<'END'
Usage: launch/slurm.sh [OPTIONS] -- ARGUMENTS OF debias-jax

The checkout, its .venv and --workdir must be on a file system that all nodes share.

  --nodes=N        (default: 1)
  --gpus=N         per node, with a process for each (default: 1)
  --time=LIMIT     of each attempt (default: 04:00:00)
  --python=PATH    (default: the checkout's .venv/bin/python)
  --dry-run        prints the command and the job, and submits nothing

Any other --OPTION=VALUE, such as --partition=gpu, goes to sbatch.
END
}

fail() { echo "error: $1" >&2; exit 2; }

checkout=$(cd "$(dirname "$0")/.." && pwd)
nodes=1 gpus=1 limit=04:00:00 python=$checkout/.venv/bin/python dry='' extra=()
while (($#)); do
  case $1 in
    --nodes=*) nodes=${1#*=} ;;
    --gpus=*) gpus=${1#*=} ;;
    --time=*) limit=${1#*=} ;;
    --python=*) python=${1#*=} ;;
    --dry-run) dry=1 ;;
    --help) usage; exit ;;
    --) shift; break ;;
    --*=*) extra+=("$1") ;;
    *) fail "$1 is not an option. See --help." ;;
  esac
  shift
done
(($#)) || fail "give the arguments of debias-jax after --."
[[ $nodes =~ ^[1-9][0-9]*$ && $gpus =~ ^[1-9][0-9]*$ ]] || fail "--nodes and --gpus must be positive."

command=("$python" "$checkout/launch/main.py" "$@")
((nodes * gpus == 1)) || command+=(--detect_cluster)

# SIGTERM reaches the processes two minutes before the limit. They save, and exit with 143.
job="#!/usr/bin/env bash
srun $(printf '%q ' "${command[@]}")
status=\$?
if ((status == 143)); then scontrol requeue \"\$SLURM_JOB_ID\"; fi
exit \$status"

submit=(sbatch --job-name=debias-jax --nodes="$nodes" --ntasks-per-node="$gpus" --gres="gpu:$gpus"
  --time="$limit" --signal=TERM@120 --requeue --open-mode=append ${extra[@]+"${extra[@]}"})
if [[ $dry ]]; then
  printf '%q ' "${submit[@]}"
  printf "<<'END'\n%s\nEND\n" "$job"
else
  "${submit[@]}" <<<"$job"
fi
