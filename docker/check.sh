#!/usr/bin/env bash
# Builds the real Dockerfile with no Docker engine and no registry, then trains, stops and resumes inside it.
# Needs root, buildah, debootstrap and 30 GB. Arguments go to `buildah build`, such as a -v for a certificate.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/store" --runroot "$work/state" --storage-driver vfs "$@"; }

debootstrap --variant=minbase --include=python3-venv,python3-dev,ca-certificates bookworm "$work/base" ${MIRROR:-} >/dev/null
base=$(buildah from scratch)
buildah add --quiet "$base" "$work/base" /
buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
buildah commit --quiet --rm "$base" localhost/base
buildah build --pull-never --build-arg BASE=localhost/base "$@" -f docker/Dockerfile -t localhost/tailfocus .

container=$(buildah from --pull-never localhost/tailfocus)
read -ra entrypoint < <(buildah inspect --format '{{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}' "$container"; echo)
mkdir -m 777 "$work/runs"
key=not-a-real-key-$RANDOM$RANDOM
inside() { buildah run -v "$work/runs:/app/runs" -e WANDB_MODE=offline -e WANDB_ERROR_REPORTING=false -e "WANDB_API_KEY=$key" "$@"; }
job=(--user 4321:4321 "$container" -- "${entrypoint[@]}" data=digits trainer.max_epochs=100)
run=$work/runs/data=digits,trainer.max_epochs=100

[ "$(inside "$container" -- id -u)" = 1000 ]
inside "${job[@]}" &
until [ -f "$run/checkpoints/last.ckpt" ]; do kill -0 $!; sleep 0.1; done
pkill -TERM -u 4321 -f '^[^ ]*python[^ ]* train.py'  # not buildah's helper, which has the same arguments
status=0
wait $! || status=$?
[ $status = 143 ]
[ ! -f "$run/metrics.json" ]

inside "${job[@]}" 2>&1 | tee "$work/log"
grep -q "Resuming after epoch" "$work/log"
[ -f "$run/metrics.json" ]
if grep -rqF "$key" "$work/runs"; then echo "the W&B key is in the run folder"; exit 1; fi
inside "${job[@]}" trainer.max_epochs=1 compile=true "model.widths=[8]" >/dev/null
echo "The image trains, stops with 143, resumes and compiles, as a user that it doesn't know."
