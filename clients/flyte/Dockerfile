# Build it from clients/, since it needs the Go client: docker build -f clients/flyte/Dockerfile clients
FROM golang:1.26-trixie AS build
WORKDIR /src
COPY go go
COPY flyte flyte
RUN CGO_ENABLED=0 go -C flyte build -trimpath -o /flytepropeller ./cmd/propeller

FROM gcr.io/distroless/static-debian13:nonroot
# Under the name by which Flyte's chart starts it.
COPY --from=build /flytepropeller /usr/local/bin/flytepropeller
USER 65532:65532
CMD ["flytepropeller"]
