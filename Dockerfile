FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out && mkdir /out/data

FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /out/bin/retryd /usr/local/bin/retryd
# Where the SQLite file goes if no DATABASE_URL is set.
COPY --from=build --chown=65532:65532 /out/data /data
WORKDIR /data
USER 65532:65532
EXPOSE 50051
ENTRYPOINT ["retryd"]
CMD ["serve"]
