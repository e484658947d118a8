# shellcheck shell=bash
# Every script sources this file, which sets $checkout to the repository's folder and defines a few small functions.

# shellcheck disable=SC2034 # The scripts that source this file use the variable.
checkout=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

die() {
  echo "error: $*" >&2
  exit 1
}

have() {
  command -v "$1" >/dev/null
}

# The tests run PLANGATE_BIN, if it is set, from other folders, so they need its absolute path.
resolve_plangate_bin() {
  [[ -n ${PLANGATE_BIN:-} ]] || return 0
  have "$PLANGATE_BIN" || die "PLANGATE_BIN is not a program: $PLANGATE_BIN"
  PLANGATE_BIN=$(realpath "$(command -v "$PLANGATE_BIN")")
}

random_secret() {
  od -An -N12 -tx1 /dev/urandom | tr -d ' \n'
}
