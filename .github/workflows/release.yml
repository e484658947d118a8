# A tag such as v0.1.0 publishes the archives and the chart as a release, and the image as a package, of this repository.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    # Naming the shell turns on its option `pipefail`.
    shell: bash

jobs:
  checks:
    name: Checks
    uses: ./.github/workflows/checks.yml
    permissions:
      contents: read

  # This job runs the dependencies' build scripts, so it can publish nothing. It also uses no cache.
  build:
    name: Build for ${{ matrix.architecture }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    env:
      RUSTUP_TOOLCHAIN: "1.95.0"
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Compare the tag with the version
        run: |
          if ! grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml; then
            echo "::error::Cargo.toml has another version than the tag $GITHUB_REF_NAME: correct one, and tag again"
            exit 1
          fi
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Build the archive
        run: scripts/package --only archive --unpack "$RUNNER_TEMP/unpacked"
      - name: Build the image with the archive's binary
        run: |
          docker buildx build --load --provenance=false --tag "plangate:$ARCHITECTURE" \
            --build-context "binary=$RUNNER_TEMP/unpacked" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
          docker run --rm "plangate:$ARCHITECTURE" --version
          docker save --output "target/dist/image-$ARCHITECTURE.tar" "plangate:$ARCHITECTURE"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: built-${{ matrix.architecture }}
          path: |
            target/dist/plangate_*.tar.gz
            target/dist/image-*.tar
          if-no-files-found: error
          retention-days: 7

  publish:
    name: Publish
    needs: [checks, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write # This creates the release.
      packages: write # This pushes the image.
      id-token: write # This signs the attestations.
      attestations: write # This stores them.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: built-*
          path: ${{ runner.temp }}/built
          merge-multiple: true
      - name: Package the chart, and list the checksums
        run: |
          scripts/package --only chart --image "ghcr.io/${GITHUB_REPOSITORY,,}"
          cd target/dist
          cp "$RUNNER_TEMP"/built/plangate_*.tar.gz .
          sha256sum plangate* >SHA256SUMS
      - name: Push one image for both architectures
        id: image
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          image=$repository:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for architecture in amd64 arm64; do
            docker load --input "$RUNNER_TEMP/built/image-$architecture.tar"
            docker tag "plangate:$architecture" "$image-$architecture"
            docker push "$image-$architecture"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          digest=$(docker buildx imagetools inspect "$image" --format '{{json .Manifest}}' | jq --exit-status --raw-output .digest)
          printf 'repository=%s\ndigest=%s\n' "$repository" "$digest" >>"$GITHUB_OUTPUT"
      - name: Attest the image's provenance
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-name: ${{ steps.image.outputs.repository }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
          # A storage record would need one more permission.
          create-storage-record: false
      - name: Attest the provenance of the archives and the chart
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-checksums: target/dist/SHA256SUMS
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          REPOSITORY: ${{ steps.image.outputs.repository }}
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          options=(--verify-tag --title "plangate ${GITHUB_REF_NAME#v}")
          if [[ $GITHUB_REF_NAME == *-* ]]; then options+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" target/dist/* "${options[@]}" \
            --notes "The image is \`$REPOSITORY:${GITHUB_REF_NAME#v}@$DIGEST\`. CHANGELOG.md says what has changed."
