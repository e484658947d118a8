FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked && cp target/release/plangate /plangate

# `--build-context binary=DIR` replaces this stage, so that the image gets DIR/plangate and nothing is compiled.
FROM scratch AS binary
COPY --from=build /plangate /plangate

FROM debian:trixie-slim AS base
# The ids are those of Atlantis's image. The user is created first, before a package can take them.
RUN groupadd --gid 1000 plangate && useradd --uid 100 --gid 1000 --create-home plangate
# This Debian has git 2.47. Modules may come over SSH or hold LFS files, and workflows tend to call curl and unzip.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git git-lfs openssh-client tini unzip \
    && rm -rf /var/lib/apt/lists/*
# Workflows that were written for Atlantis's image use ${VAR//a/b}, which Debian's own sh refuses. The diversion keeps
# an upgrade of dash, in an image that is built on this one, from undoing the link.
RUN dpkg-divert --local --no-rename --add /usr/bin/sh && ln --symbolic --force bash /usr/bin/sh

FROM base AS tofu
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gpg gpgv \
    && rm -rf /var/lib/apt/lists/*
ARG TOFU_VERSION=1.11.5
# Set this to the archive's checksum. If it is empty, the checksum comes from the release's signed list.
ARG TOFU_SHA256=
WORKDIR /tofu
COPY src/engine/install/keys/opentofu.asc .
RUN release=https://github.com/opentofu/opentofu/releases/download/v$TOFU_VERSION \
    && archive=tofu_${TOFU_VERSION}_linux_$(dpkg --print-architecture).tar.gz \
    && sums=tofu_${TOFU_VERSION}_SHA256SUMS \
    && curl --fail --silent --show-error --location --remote-name-all \
        "$release/$archive" "$release/$sums" "$release/$sums.gpgsig" \
    && gpg --dearmor --output opentofu.gpg opentofu.asc \
    && gpgv --keyring ./opentofu.gpg "$sums.gpgsig" "$sums" \
    && if [ -n "$TOFU_SHA256" ]; then echo "$TOFU_SHA256  $archive" >"$sums"; fi \
    && sha256sum --check --ignore-missing "$sums" \
    && tar --extract --no-same-owner --file "$archive" tofu

FROM base AS terragrunt
ARG TERRAGRUNT_VERSION=1.0.6
# Set this to the archive's checksum. If it is empty, the checksum comes from the release's own list.
ARG TERRAGRUNT_SHA256=
WORKDIR /terragrunt
RUN release=https://github.com/gruntwork-io/terragrunt/releases/download/v$TERRAGRUNT_VERSION \
    && program=terragrunt_linux_$(dpkg --print-architecture) \
    && curl --fail --silent --show-error --location --remote-name-all "$release/$program.tar.gz" "$release/SHA256SUMS" \
    && if [ -n "$TERRAGRUNT_SHA256" ]; then echo "$TERRAGRUNT_SHA256  $program.tar.gz" >SHA256SUMS; fi \
    && sha256sum --check --ignore-missing SHA256SUMS \
    && tar --extract --no-same-owner --file "$program.tar.gz" \
    && install --mode 0755 "$program" terragrunt

FROM base
COPY --from=tofu /tofu/tofu /usr/local/bin/
COPY --from=terragrunt /terragrunt/terragrunt /usr/local/bin/
COPY --from=binary /plangate /usr/local/bin/
RUN install --directory --owner 100 --group 1000 --mode 0700 /var/lib/plangate \
    && ln -s plangate /usr/local/bin/atlantis
# The user is given by number, so that Kubernetes can tell that it is not root.
USER 100:1000
# The data directory is set with the ATLANTIS_ prefix, so that a user's variable with either prefix overrides it.
ENV HOME=/home/plangate ATLANTIS_DATA_DIR=/var/lib/plangate
WORKDIR /home/plangate
# The build fails here if the server's user cannot run something that docs/guides/install.md promises.
RUN plangate --version && tofu version && terragrunt --version && git lfs version && ssh -V \
    && sh -c 'dir=live/prod && test "${dir//\//-}" = live-prod'
EXPOSE 4141
# tini reaps what the engine leaves behind, and passes SIGTERM to the server alone, so that applies finish.
ENTRYPOINT ["tini", "--", "plangate"]
CMD ["server"]
