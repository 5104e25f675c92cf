# Both stages are Debian 13, so that the binary finds the glibc it was linked against.
FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY crates crates
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --release --locked -p descheduler

# It has CA roots, which Prometheus and OTLP over HTTPS need, and no shell.
FROM gcr.io/distroless/cc-debian13
COPY --from=build /src/target/release/descheduler /bin/descheduler
COPY LICENSE /usr/share/doc/descheduler/LICENSE
USER 1000:1000
EXPOSE 10258
# No ENTRYPOINT, like the kubernetes-sigs image: manifests may name the binary in `args`.
CMD ["/bin/descheduler", "--help"]
