# An image that holds only the static binary.
#
#   In a checkout:           docker build -f deploy/Dockerfile -t snapgate .
#   In an unpacked release:  docker build -f deploy/Dockerfile -t snapgate --build-arg BINARY=prebuilt .
ARG BINARY=compiled

FROM rust:1.95-slim-bookworm AS compiled
RUN apt-get update \
    && apt-get install -y --no-install-recommends musl-tools \
    && rustup target add "$(uname -m)-unknown-linux-musl"
WORKDIR /source
COPY . .
RUN cargo build --locked --release --target "$(uname -m)-unknown-linux-musl" \
    && install --strip target/*-musl/release/snapgate /snapgate

FROM scratch AS prebuilt
COPY snapgate /snapgate

FROM ${BINARY} AS binary

FROM scratch
COPY --from=binary /snapgate /snapgate
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/snapgate"]
