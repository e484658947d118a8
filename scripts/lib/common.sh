# shellcheck shell=bash
# What every script needs: the checkout's paths, and a way to give up.

# shellcheck disable=SC2034 # for the scripts that source this file
checkout=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

die() {
  echo "error: $*" >&2
  exit 1
}

have() {
  command -v "$1" >/dev/null
}

random_secret() {
  od -An -N12 -tx1 /dev/urandom | tr -d ' \n'
}
