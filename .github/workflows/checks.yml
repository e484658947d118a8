name: Checks

on:
  push:
    branches: ["**"]
  pull_request:
  # A release runs these checks first.
  workflow_call:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  RUSTUP_TOOLCHAIN: "1.95.0"
  CARGO_INCREMENTAL: "0"
  # This is how many random histories the simulation plays.
  PLANGATE_HISTORIES: "2000"

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Linters
            command: scripts/lint
          - name: Tests
            command: scripts/test
          - name: Small fault run
            command: scripts/fault-run 60
          - name: Small real stack
            command: scripts/test-stack small
          # The runner has Chromium and ChromeDriver already.
          - name: Pages
            command: scripts/test-pages
          # The package `prometheus` has promtool.
          - name: Chart
            command: |
              sudo apt-get update
              sudo apt-get install --yes --no-install-recommends prometheus
              scripts/test-chart
          - name: Archive, demo and image
            command: |
              scripts/package --unpack "$RUNNER_TEMP/unpacked"
              PLANGATE_BIN="$RUNNER_TEMP/unpacked/plangate" scripts/demo --once
              docker buildx build --build-context "binary=$RUNNER_TEMP/unpacked" .
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --no-self-update
      # Some tests start a server in a user namespace, which Ubuntu restricts by default.
      - name: Allow user namespaces
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - name: ${{ matrix.name }}
        env:
          COMMAND: ${{ matrix.command }}
        run: bash -euo pipefail -c "$COMMAND"
