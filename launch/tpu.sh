#!/usr/bin/env bash
# Runs debias-jax on a Cloud TPU slice, and again after each preemption, until it finishes.
set -euo pipefail

usage() {
  cat <<'END'
Usage: launch/tpu.sh --name=NAME --zone=ZONE [OPTIONS] -- ARGUMENTS OF debias-jax

The arguments must include --workdir=gs://BUCKET/FOLDER, which outlives the slice.

  --type=TYPE      the accelerator type (default: v5litepod-8)
  --version=IMAGE  the runtime version (default: v2-alpha-tpuv5-lite)
  --project=ID     (default: gcloud's own)
  --tries=N        how often to start, preemptions included (default: 20)
  --on-demand      does not ask for Spot capacity
  --dry-run        prints the commands, and runs none
END
}

fail() { echo "error: $1" >&2; exit 2; }

name='' zone='' project='' type=v5litepod-8 version=v2-alpha-tpuv5-lite tries=20 spot=--spot dry=''
while (($#)); do
  case $1 in
    --name=*) name=${1#*=} ;;
    --zone=*) zone=${1#*=} ;;
    --project=*) project=${1#*=} ;;
    --type=*) type=${1#*=} ;;
    --version=*) version=${1#*=} ;;
    --tries=*) tries=${1#*=} ;;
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
[[ " $* " == *" --workdir=gs://"* ]] || fail "give --workdir=gs://BUCKET/FOLDER after --."

run() {
  if [[ $dry ]]; then printf '%q ' "$@"; echo; else "$@"; fi
}
tpu() { run gcloud compute tpus tpu-vm "$@" --zone="$zone" ${project:+--project="$project"}; }
on_workers() { tpu ssh "$name" --worker=all --command="$1"; }
state() {  # Empty if there is no such slice.
  [[ $dry ]] || tpu list --filter="name~/$name\$" --format='value(state)'
}

checkout=$(cd "$(dirname "$0")/.." && pwd)
archive=$(mktemp -d)/debias_jax.tar.gz
trap 'rm -r "$(dirname "$archive")"' EXIT
run tar -czf "$archive" --exclude=__pycache__ -C "$checkout" \
  LICENSE README.md pyproject.toml configs debias_jax

# The images' own Python is too old, so uv fetches one.
install='rm -rf debias_jax_src && mkdir debias_jax_src && tar -xzf debias_jax.tar.gz -C debias_jax_src'
install+=' && python3 -m pip install --quiet --user uv'
install+=' && python3 -m uv venv --quiet --allow-existing --python=3.12 debias_jax_env'
install+=' && python3 -m uv pip install --quiet --python=debias_jax_env/bin/python'
install+=' --reinstall-package=debias-jax "./debias_jax_src[tpu]"'
train="cd debias_jax_src && ../debias_jax_env/bin/debias-jax $(printf '%q ' "$@")--detect_cluster"

pause=${DEBIAS_TPU_PAUSE:-60}
for ((try = 1; try <= tries; try++)); do
  ((try == 1)) || sleep "$pause"
  now=$(state)
  case $now in
    READY) ;;
    STOPPED) tpu start "$name" || continue ;;
    PREEMPTED | TERMINATED) tpu delete "$name" --quiet; continue ;;
    '') tpu create "$name" --accelerator-type="$type" --version="$version" $spot || continue ;;
    *) continue ;;  # It is on its way to one of the states above.
  esac
  if tpu scp "$archive" "$name:" --worker=all && on_workers "$install" && on_workers "$train"; then
    echo "Done. The slice costs money until: gcloud compute tpus tpu-vm delete $name --zone=$zone" >&2
    exit
  fi
  sleep "$pause"  # A preemption takes a moment to show in the state.
  now=$(state)
  [[ $now != READY ]] || { echo "error: it failed on a healthy slice, which is still up." >&2; exit 1; }
  echo "The slice was preempted. The run resumes from its last checkpoint." >&2
done
echo "error: not finished after $tries tries. The same command goes on." >&2
exit 1
