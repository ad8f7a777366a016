#!/usr/bin/env bash
# Builds the real Dockerfile and runs every service of compose.yaml, with no Docker engine and no registry.
# Needs root, buildah, debootstrap, `docker compose` (only to read the file), `make test`'s .venv, and 30 GB.
#
#   sudo docker/check.sh [ARGUMENTS OF buildah build, such as a -v for a certificate]
#
# WORK=DIR keeps the images there for the next time. MIRROR is Debian's. STORAGE_DRIVER=vfs works where overlay
# doesn't, and needs more space.
set -euo pipefail
cd "$(dirname "$0")/.."

work=${WORK:-$(mktemp -d)}
if [ -z "${WORK:-}" ]; then
  trap 'rm -rf "$work"' EXIT
fi

# An image store of our own.
mkdir -p "$work"
cat >"$work/storage.conf" <<EOF
[storage]
driver = "${STORAGE_DRIVER:-overlay}"
graphroot = "$work/store"
runroot = "$work/state"
EOF
export CONTAINERS_STORAGE_CONF=$work/storage.conf
export BUILDAH_ISOLATION=chroot

# Debian with Python, in the place of the default base image.
if ! buildah inspect --type image localhost/base >/dev/null 2>&1; then
  debootstrap --variant=minbase --include=python3-venv,python3-dev,ca-certificates \
    bookworm "$work/base" ${MIRROR:+"$MIRROR"} >/dev/null
  base=$(buildah from scratch)
  buildah add --quiet "$base" "$work/base" /
  buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
  buildah commit --quiet --rm "$base" localhost/base
fi

buildah build --layers --pull-never --build-arg BASE=localhost/base "$@" -f docker/Dockerfile -t localhost/tailfocus .

IMAGE=localhost/tailfocus .venv/bin/python -m pytest -v docker/test_services.py
