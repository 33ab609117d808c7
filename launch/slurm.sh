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
  --shards=N       submits a sweep as an array of N jobs, and then one for its table
  --python=PATH    (default: the checkout's .venv/bin/python)
  --dry-run        prints the command and the job, and submits nothing

Any other --OPTION=VALUE or --FLAG, such as --partition=gpu or --exclusive, goes to sbatch.
Unless those ask for CPUs or memory, each GPU comes with 4 CPUs and 32 GB.
END
}

fail() { echo "error: $1" >&2; exit 2; }

checkout=$(cd "$(dirname "$0")/.." && pwd)
nodes=1 gpus=1 limit=04:00:00 shards='' python=$checkout/.venv/bin/python dry='' extra=()
cpus_per_gpu=4 gigabytes_per_gpu=32
while (($#)); do
  case $1 in
    --nodes=*) nodes=${1#*=} ;;
    --gpus=*) gpus=${1#*=} ;;
    --time=*) limit=${1#*=} ;;
    --shards=*) shards=${1#*=} ;;
    --python=*) python=${1#*=} ;;
    --nodes | --gpus | --time | --shards | --python) fail "$1 has no value. Write $1=VALUE." ;;
    --dry-run) dry=1 ;;
    --help) usage; exit ;;
    --) shift; break ;;
    --cpus-per-task=* | --cpus-per-gpu=*) extra+=("$1") cpus_per_gpu='' ;;
    --mem=* | --mem-per-cpu=* | --mem-per-gpu=*) extra+=("$1") gigabytes_per_gpu='' ;;
    --*) extra+=("$1") ;;
    *) fail "$1 is not an option. Write sbatch's own as --OPTION=VALUE. See --help." ;;
  esac
  shift
done
(($#)) || fail "give the arguments of debias-jax after --."
for number in "$nodes" "$gpus" "${shards:-1}"; do
  [[ $number =~ ^[1-9][0-9]*$ ]] || fail "--nodes, --gpus and --shards must be positive."
done
[[ -z $shards || $1 == sweep ]] || fail "--shards divides a sweep. Start with sweep after --."
[[ -z $shards || " ${extra[*]-}" != *" --array="* ]] || fail "give --shards or --array, not both."

tasks=$gpus
if [[ " $* " =~ \ --jobs[=\ ]([2-9]|[1-9][0-9]+)\  ]]; then
  ((nodes == 1)) || fail "--jobs divides one node. For more, give --shards in place of --nodes."
  tasks=1  # It hands the GPUs out itself.
fi
arguments=("$@")
((nodes * tasks == 1)) || arguments+=(--detect_cluster)
command=("$python" "$checkout/launch/main.py" "${arguments[@]}")

# The job would find a mistake only after its wait in the queue.
status=0
"$python" "$checkout/launch/check.py" "${arguments[@]}" ${shards:+"--shard=0/$shards"} || status=$?
((status != 2)) || fail "the job would refuse: debias-jax ${arguments[*]}"
((status == 0)) || fail "$python cannot run debias-jax. Run make .venv/installed, or give --python."

options=(--job-name=debias-jax --nodes="$nodes" --ntasks-per-node="$tasks" --gres="gpu:$gpus"
  --time="$limit" --signal=TERM@120 --requeue --open-mode=append)
[[ -z $cpus_per_gpu ]] || options+=(--cpus-per-task=$((cpus_per_gpu * gpus / tasks)))
[[ -z $gigabytes_per_gpu ]] || options+=(--mem=$((gigabytes_per_gpu * gpus))G)
options+=(${extra[@]+"${extra[@]}"})

# SIGTERM reaches the processes two minutes before the limit. They save, and exit with 143.
# Some releases of srun do not inherit --cpus-per-task, and one task's SLURM_JOB_ID is its array's.
job() {  # MORE ARGUMENTS, for the job's shell to expand
  cat <<END
#!/usr/bin/env bash
[[ -z \$SLURM_CPUS_PER_TASK ]] || export SRUN_CPUS_PER_TASK=\$SLURM_CPUS_PER_TASK
srun$(printf ' %q' "${command[@]}") $*
status=\$?
task=\${SLURM_ARRAY_JOB_ID:+\${SLURM_ARRAY_JOB_ID}_\$SLURM_ARRAY_TASK_ID}
if ((status == 143)); then scontrol requeue "\${task:-\$SLURM_JOB_ID}"; fi
exit \$status
END
}

submit() {  # JOB, MORE OPTIONS
  local line=(sbatch "${options[@]}" "${@:2}")
  if [[ $dry ]]; then
    printf '%q ' "${line[@]}"
    printf "<<'END'\n%s\nEND\n" "$1"
  else
    "${line[@]}" <<<"$1"
  fi
}

if [[ -z $shards ]]; then
  submit "$(job)"
  exit
fi
array=$(submit "$(job "--shard=\$SLURM_ARRAY_TASK_ID/$shards")" --array=0-$((shards - 1)) --parsable)
if [[ $dry ]]; then
  echo "$array"
  array=ARRAY
else
  array=${array%%;*}  # The cluster's name may follow.
  echo "Submitted job array $array. The next job trains what that leaves, and writes the table."
fi
submit "$(job)" --dependency="afterany:$array"
