FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked && cp target/release/plangate /plangate

FROM debian:trixie-slim AS base
# The ids are those of Atlantis's image. The user is created first, before a package can take them.
RUN groupadd --gid 1000 plangate && useradd --uid 100 --gid 1000 --create-home plangate
# This Debian has git 2.47. Modules may come over SSH, and workflows tend to call curl.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git openssh-client tini \
    && rm -rf /var/lib/apt/lists/*

FROM base AS tofu
ARG TOFU_VERSION=1.11.5
# Set this to the archive's checksum. If it is empty, the checksum comes from the release's own list.
ARG TOFU_SHA256=
WORKDIR /tofu
RUN release=https://github.com/opentofu/opentofu/releases/download/v$TOFU_VERSION \
    && archive=tofu_${TOFU_VERSION}_linux_$(dpkg --print-architecture).tar.gz \
    && curl --fail --silent --show-error --location \
        --output "$archive" "$release/$archive" --output sums "$release/tofu_${TOFU_VERSION}_SHA256SUMS" \
    && if [ -n "$TOFU_SHA256" ]; then echo "$TOFU_SHA256  $archive" >sums; fi \
    && sha256sum --check --ignore-missing sums \
    && tar --extract --no-same-owner --file "$archive" tofu

FROM base
COPY --from=tofu /tofu/tofu /usr/local/bin/
COPY --from=build /plangate /usr/local/bin/
RUN install --directory --owner 100 --group 1000 --mode 0700 /var/lib/plangate \
    && ln -s plangate /usr/local/bin/atlantis
# The user is given by number, so that Kubernetes can tell that it is not root.
USER 100:1000
# The data directory is set with the ATLANTIS_ prefix, so that a user's variable with either prefix overrides it.
ENV HOME=/home/plangate ATLANTIS_DATA_DIR=/var/lib/plangate
WORKDIR /home/plangate
EXPOSE 4141
# tini reaps what the engine leaves behind, and passes SIGTERM to the server alone, so that applies finish.
ENTRYPOINT ["tini", "--", "plangate"]
CMD ["server"]
