#!/usr/bin/env bash
# Runs debias-jax on a Cloud TPU slice, and again after each preemption, until it finishes.
set -euo pipefail

usage() {
  cat <<'END'
Usage: launch/tpu.sh --name=NAME --zone=ZONE [OPTIONS] -- ARGUMENTS OF debias-jax

The arguments must include --workdir=gs://BUCKET/FOLDER, which outlives the slice.

  --type=TYPE      the accelerator type (default: v5litepod-8)
  --version=IMAGE  the runtime version (default: the one for the type)
  --project=ID     (default: gcloud's own)
  --data=gs://...  a folder to copy to each worker, where it is data/ and the default --data_dir
  --tries=N        how often to start, preemptions included (default: 20)
  --python=PATH    checks the arguments (default: the checkout's .venv/bin/python, or python3)
  --on-demand      does not ask for Spot capacity
  --dry-run        prints the commands, and runs none
END
}

say() { echo "$1" >&2; }
fail() { say "error: $1"; exit "${2:-2}"; }

checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$checkout/.venv/bin/python
[[ -x $python ]] || python=python3
name='' zone='' project='' type=v5litepod-8 version='' data='' tries=20 spot=--spot dry=''
while (($#)); do
  case $1 in
    --name=*) name=${1#*=} ;;
    --zone=*) zone=${1#*=} ;;
    --project=*) project=${1#*=} ;;
    --type=*) type=${1#*=} ;;
    --version=*) version=${1#*=} ;;
    --data=*) data=${1#*=} ;;
    --tries=*) tries=${1#*=} ;;
    --python=/*) python=${1#*=} ;;
    --python=*/*) python=$PWD/${1#*=} ;;
    --python=*) python=${1#*=} ;;
    --on-demand) spot='' ;;
    --dry-run) dry=1 ;;
    --help) usage; exit ;;
    --) shift; break ;;
    *) fail "$1 is not an option. See --help." ;;
  esac
  shift
done
[[ $name && $zone ]] || fail "give --name and --zone. See --help."
[[ $tries =~ ^[1-9][0-9]*$ ]] || fail "--tries must be a positive number."
[[ -z $data || $data == gs://?* ]] || fail "--data must be gs://BUCKET/FOLDER. Copy it there first."
[[ " $* " == *" --workdir=gs://"* ]] || fail "give --workdir=gs://BUCKET/FOLDER after --."

[[ $version ]] || case $type in
  v6e-*) version=v2-alpha-tpuv6e ;;
  v5p-*) version=v2-alpha-tpuv5 ;;
  v5litepod-*) version=v2-alpha-tpuv5-lite ;;
  v[234]-*) version=tpu-ubuntu2204-base ;;
esac

has_one_host() { [[ $type == *-[1-8] ]]; }

arguments=("$@")
if [[ " $* " =~ \ --jobs[=\ ]([2-9]|[1-9][0-9]+)\  ]]; then
  has_one_host || fail "--jobs divides one host, and $type has several. Use a smaller --type."
else
  arguments+=(--detect_cluster)
fi

pause=${DEBIAS_TPU_PAUSE:-60}
most_failed_lists=10

run() {
  if [[ $dry ]]; then printf '%q ' "$@"; echo; else "$@"; fi
}
tpu() { run gcloud compute tpus tpu-vm "$@" --zone="$zone" ${project:+--project="$project"}; }
on_workers() { tpu ssh "$name" --worker=all --command="bash tpu_worker.sh$(printf ' %q' "$@")"; }

# The workers would find a mistake only once the slice is up, and costing money.
check_arguments() {
  local status=0
  (cd "$checkout" && "$python" launch/check.py "${arguments[@]}") || status=$?
  ((status != 2)) || fail "the workers would refuse: debias-jax ${arguments[*]}"
  ((status == 0)) ||
    fail "$python cannot check the arguments. Run make .venv/installed, or give --python."
}

# So would gcloud find a missing key.
check_key() {
  local key=$HOME/.ssh/google_compute_engine fingerprint
  fingerprint=$(ssh-keygen -lf "$key" 2>/dev/null | awk '{ print $2 }') ||
    fail "there is no SSH key $key. Run: ssh-keygen -t rsa -f $key && ssh-add $key"
  # For one host, gcloud needs the agent only to unlock the key.
  if has_one_host && ssh-keygen -y -P '' -f "$key" &>/dev/null; then return; fi
  [[ $(ssh-add -l 2>/dev/null) == *"$fingerprint"* ]] ||
    fail "the SSH agent does not hold $key. Start one with eval \$(ssh-agent), and run: ssh-add $key"
}

# Sets `state`, which is empty if there is no such slice. A failed list says nothing about that.
look() {
  local slices failed=0
  until slices=$(tpu list --format='value(name.basename(),state)'); do
    ((++failed < most_failed_lists)) ||
      fail "gcloud cannot list the slices. Any run goes on, and the same command finds it again." 1
    sleep "$pause"
  done
  state=$(awk -v name="$name" '$1 == name { print $2 }' <<<"$slices")
}

# Asks for chips. A zone that has none to spare is no failure.
request() {
  local reply
  say "Asking for $name ($type) in $zone."
  reply=$(tpu "$@" 2>&1) && return
  say "$reply"
  [[ $reply == *[Cc]apacity* ]] && say "Waiting for capacity." && sleep "$pause"
}

create() {  # THE FUNCTION THAT CALLS gcloud
  [[ $version ]] || fail "no image is known for --type=$type. Check it, or give --version."
  "$1" create "$name" --accelerator-type="$type" --version="$version" $spot
}

wait_for_slice() {
  while look; [[ $state != READY ]]; do
    case $state in
      '') create request || return ;;
      STOPPED) request start "$name" || return ;;
      PREEMPTED | TERMINATED) tpu delete "$name" --quiet || return ;;
      *) say "$name is $state."; sleep "$pause" ;;
    esac
  done
}

# A run with the same arguments that is already there is left as it is.
begin() {
  tpu scp "$scratch/debias_jax.tar.gz" "$checkout/launch/tpu_worker.sh" "$name:" --worker=all &&
    on_workers prepare "$(printf '%q ' "${arguments[@]}" | cksum)" "$data" &&
    on_workers start "${arguments[@]}"
}

# Shows the run's log until it ends. Sets `ending` to finished, failed or interrupted.
watch() {
  local reply states is_whole
  while true; do
    is_whole=1
    reply=$(on_workers poll 2>"$scratch/errors") || { is_whole=''; cat "$scratch/errors" >&2; }
    sed -n 's/^log //p' <<<"$reply"
    states=$(sed -n 's/^state //p' <<<"$reply" | sort -u | xargs)
    case " $states " in
      *" 143 "* | *" lost "*) ending=interrupted; return ;;
      # A worker also fails when it loses another, so only all of them can tell the cause.
      *" "[1-9]*) [[ -z $is_whole ]] || { ending=failed; return; } ;;
      " 0 ") [[ -z $is_whole ]] || { ending=finished; return; } ;;
    esac
    [[ $is_whole ]] || { look; [[ $state == READY ]]; } || { ending=interrupted; return; }
    sleep "$pause"
  done
}

check_arguments
[[ $dry ]] || check_key
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
trap 'say "The slice and any run on it go on. The same command watches it again."; exit 130' INT
run tar -czf "$scratch/debias_jax.tar.gz" --exclude=__pycache__ -C "$checkout" \
  LICENSE README.md pyproject.toml requirements.txt configs debias_jax
if [[ $dry ]]; then
  create tpu && begin && on_workers poll
  exit
fi

delete="gcloud compute tpus tpu-vm delete $name --zone=$zone${project:+ --project=$project}"
for ((try = 1; try <= tries; try++)); do
  wait_for_slice || { sleep "$pause"; continue; }
  ending=refused
  if begin; then watch; fi
  if [[ $ending == finished ]]; then
    say "Done. The slice costs money until: $delete"
    exit
  fi
  sleep "$pause"  # A preemption takes a moment to show in the state.
  look
  if [[ $state == READY ]]; then
    [[ $ending == refused ]] || on_workers stop || true
    [[ $ending == interrupted ]] ||
      fail "it failed on a healthy slice, which is up until: $delete" 1
  fi
  say "The run was interrupted. It resumes from its last checkpoint."
done
fail "not finished after $tries tries. The same command goes on." 1
