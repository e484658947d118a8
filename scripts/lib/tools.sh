# shellcheck shell=bash
# Installs the pinned tools from conda-forge into .tools/ and puts them on PATH. Needs common.sh.

postgres_pin=postgresql=18.6
tool_pins=(opentofu=1.11.5 terraform=1.15.5 gitea=1.25.5 "$postgres_pin" jq=1.8.2 shellcheck=0.11.0 perl=5)
tool_programs=(tofu terraform gitea initdb postgres pg_isready psql jq shellcheck)
micromamba_release=2.9.0-0

tools=${checkout:?}/.tools

use_tools() {
  # A conda environment has its own path built in, so a moved checkout needs a new one too.
  local wanted="$tools ${tool_pins[*]} ${tool_programs[*]}"
  if [[ $(cat "$tools/installed" 2>/dev/null) != "$wanted" ]]; then
    install_tools
    echo "$wanted" >"$tools/installed"
  fi
  export PATH="$tools/bin:$PATH"
  # Terraform's update check. Gitea's is off in its configuration, and the others have none.
  export CHECKPOINT_DISABLE=1
}

install_tools() {
  echo "Installing into .tools: ${tool_pins[*]}" >&2
  rm -rf "${tools:?}"/{installed,env,bin}
  mkdir -p "$tools/bin"
  install_packages "$tools/env" "${tool_pins[@]}"

  # Links, because the environment's own bin/ would also shadow the system's git, openssl and more.
  local program
  for program in "${tool_programs[@]}"; do
    ln -s "../env/bin/$program" "$tools/bin/$program"
  done
}

# install_packages FOLDER [OPTION...] PIN...
install_packages() {
  local prefix=$1 installer
  shift
  if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    installer=$tools/micromamba-$micromamba_release
    [[ -x $installer ]] || fetch_micromamba "$installer"
    local -x MAMBA_ROOT_PREFIX=$tools/cache
  fi
  CONDA_NOTIFY_OUTDATED_CONDA=false "$installer" create --yes --quiet --prefix "$prefix" \
    --override-channels --channel conda-forge "$@" >&2 ||
    die "$installer could not install $*"
}

fetch_micromamba() {
  local target=$1 platform
  case "$(uname -s) $(uname -m)" in
    "Linux x86_64") platform=linux-64 ;;
    "Linux aarch64") platform=linux-aarch64 ;;
    "Darwin x86_64") platform=osx-64 ;;
    "Darwin arm64") platform=osx-arm64 ;;
    *) die "install micromamba, mamba or conda: there is no download for $(uname -sm)" ;;
  esac
  curl --fail --silent --show-error --location --output "$target.part" \
    "https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_release/micromamba-$platform" ||
    die "could not download micromamba: install micromamba, mamba or conda, and run this again"
  chmod +x "$target.part"
  mv "$target.part" "$target"
}
