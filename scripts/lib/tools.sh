# shellcheck shell=bash
# Installs the pinned tools from conda-forge into .tools/ and puts them on PATH. Source common.sh before this file.

postgres_pin=postgresql=18.6
tool_pins=(opentofu=1.11.5 terraform=1.15.5 gitea=1.25.5 "$postgres_pin" jq=1.8.2 shellcheck=0.11.0 perl=5)
tool_programs=(tofu terraform gitea initdb postgres pg_isready psql pg_dump jq shellcheck)
# plangate itself needs no git-lfs. The tests push with it, and the acceptance suite wants it on PATH.
git_lfs_pin=git-lfs=3.7.1
# Only the tests need the following tools.
terragrunt_pin=terragrunt=1.0.6
old_terraform_versions=(0.11.14 0.12.31 0.13.7)
provider_pins=(terraform-provider-null=3.2.4 terraform-provider-random=3.7.2 terraform-provider-local=2.9.0)
check_pins=(tflint=0.62.1 trivy=0.70.0 conftest=0.68.0)
checkov_pin=checkov=3.2.489
old_provider_pin=terraform-provider-null=2.1.2
s3_pin=seaweedfs=4.18
# cosign verifies receipts, and libfaketime moves the bot's clock.
helper_pins=(cosign=3.0.4 libfaketime=0.9.8)
# Only the chart's tests need the following tools.
chart_pins=(kubernetes-helm=4.2.0 kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)
chart_programs=(helm kube-apiserver kube-controller-manager kubectl etcd)
# Only the test of a real stack needs these: an emulator of AWS, and the AWS provider, which takes 1.3 GB.
moto_pin=moto=5.1.22
aws_provider_pin=terraform-provider-aws=6.46.0
# Only scripts/lint needs the following tools.
lint_pins=(actionlint=1.7.12 cargo-deny=0.19.0)
# Only the tests of the pages need these, from npm: an accessibility checker, an OIDC provider and a type checker.
node_pins=(axe-core@4.14.1 oidc-provider@8.8.1 typescript@7.1.2)
micromamba_release=2.9.0-0

tools=${checkout:?}/.tools

use_tools() {
  # A conda environment has its own path built in, so a moved checkout needs a new one too.
  local wanted="$tools ${tool_pins[*]}"
  if [[ $(cat "$tools/installed" 2>/dev/null) != "$wanted" ]]; then
    install_tools
    echo "$wanted" >"$tools/installed"
  fi
  link_programs env "${tool_programs[@]}"
  install_once git-lfs --no-deps "$git_lfs_pin"
  link_programs git-lfs git-lfs
  export PATH="$tools/bin:$PATH"
  # This turns off Terraform's update check. Gitea's is off in its configuration, and the other tools have none.
  export CHECKPOINT_DISABLE=1
}

# Sets $providers, a filesystem mirror, and $old_providers, a plugin folder for Terraform 0.11 to 0.13.
# shellcheck disable=SC2034 # The script that calls this function uses the variables.
use_test_tools() {
  use_tools
  local wanted="$terragrunt_pin ${old_terraform_versions[*]} ${provider_pins[*]} $old_provider_pin"
  if [[ $(cat "$tools/test/installed" 2>/dev/null) != "$wanted" ]]; then
    install_test_tools
    echo "$wanted" >"$tools/test/installed"
  fi
  providers=$tools/test/providers/plugins
  old_providers=$tools/test/old-providers/bin
  use_s3_tools
  install_once checks --no-deps "${check_pins[@]}"
  link_programs checks tflint trivy conftest
  install_once checkov "$checkov_pin"
  link_programs checkov checkov
  install_once helpers --no-deps "${helper_pins[@]}"
  link_programs helpers cosign
  export PLANGATE_TEST_FAKETIME=$tools/helpers/lib/faketime/libfaketimeMT.so.1
}

use_s3_tools() {
  use_tools
  install_once s3 --no-deps "$s3_pin"
  link_programs s3 weed
}

use_chart_tools() {
  use_s3_tools
  install_once chart --no-deps "${chart_pins[@]}"
  link_programs chart "${chart_programs[@]}"
}

# Sets $aws_provider, a filesystem mirror.
# shellcheck disable=SC2034 # The script that calls this function uses the variable.
use_stack_tools() {
  use_tools
  install_once terragrunt --no-deps "$terragrunt_pin"
  link_programs terragrunt terragrunt
  install_once moto "$moto_pin"
  install_once aws-provider --no-deps "$aws_provider_pin"
  aws_provider=$tools/aws-provider/plugins
}

use_lint_tools() {
  use_tools
  install_once lint --no-deps "${lint_pins[@]}"
  link_programs lint actionlint cargo-deny
}

use_node_packages() {
  if [[ $(cat "$tools/node/installed" 2>/dev/null) != "${node_pins[*]}" ]]; then
    remove_tools node
    echo "Installing into .tools: ${node_pins[*]}" >&2
    npm install --prefix "$tools/node" --ignore-scripts --no-audit --no-fund --no-update-notifier "${node_pins[@]}" >&2 ||
      die "npm could not install ${node_pins[*]}"
    echo "${node_pins[*]}" >"$tools/node/installed"
  fi
  export PLANGATE_TEST_NODE_MODULES=$tools/node/node_modules
}

# install_once NAME [OPTION...] PIN...
install_once() {
  local name=$1
  shift
  [[ $(cat "$tools/$name/installed" 2>/dev/null) != "$*" ]] || return 0
  remove_tools "$name"
  echo "Installing into .tools: $*" >&2
  install_packages "$tools/$name" "$@"
  echo "$*" >"$tools/$name/installed"
}

# link_programs NAME PROGRAM...
# Each program gets a link, because an environment's whole bin/ on PATH would also shadow the system's git, openssl and more.
link_programs() {
  local name=$1 program
  shift
  for program; do
    [[ -x $tools/$name/bin/$program ]] || die "$program is missing: remove $tools/$name and $tools/installed"
    [[ -L $tools/bin/$program ]] || ln -s "../$name/bin/$program" "$tools/bin/$program"
  done
}

install_tools() {
  # The tests' tools are removed too, since their links are in bin/.
  remove_tools installed env bin test
  echo "Installing into .tools: ${tool_pins[*]}" >&2
  mkdir -p "$tools/bin"
  install_packages "$tools/env" "${tool_pins[@]}"
}

# These packages conflict, so each has its own prefix. Their dependencies are left out, as they would only add more engines.
install_test_tools() {
  remove_tools test
  echo "Installing into .tools: $terragrunt_pin, terraform ${old_terraform_versions[*]}, and providers" >&2
  install_packages "$tools/test/terragrunt" --no-deps "$terragrunt_pin"
  ln -sf ../test/terragrunt/bin/terragrunt "$tools/bin/terragrunt"

  local version
  for version in "${old_terraform_versions[@]}"; do
    install_packages "$tools/test/terraform$version" --no-deps "terraform=$version"
    ln -sf "../test/terraform$version/bin/terraform" "$tools/bin/terraform$version"
  done

  install_packages "$tools/test/providers" --no-deps "${provider_pins[@]}"
  install_packages "$tools/test/old-providers" --no-deps "$old_provider_pin"
}

# remove_tools NAME...
remove_tools() {
  [[ ! -L $tools ]] || die "$tools is a link, and installing would wipe the tools that it points to: remove the link"
  local name
  for name; do
    rm -rf "${tools:?}/$name"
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
