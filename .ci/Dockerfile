# The registry server. Build it from the top of the repository:
#
#   docker build --file .ci/Dockerfile --tag mcpdepot .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin mcpdepot && mkdir /data

# This image has glibc and the usual root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/mcpdepot /usr/local/bin/
COPY --from=build --chown=nonroot:nonroot /data /data
ENV MCPDEPOT_HOME=/data MCPDEPOT_LISTEN=0.0.0.0:5750 MCPDEPOT_NO_KEYRING=1
VOLUME /data
EXPOSE 5750
ENTRYPOINT ["/usr/local/bin/mcpdepot"]
CMD ["serve"]
