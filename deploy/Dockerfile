# From the top of the repository:
#
#   docker build -f deploy/Dockerfile -t weir .
#   docker run -p 8080:8080 -v weir:/data --stop-timeout 40 weir --limit 60/minute --upstream http://api:3000
#
# Keep the volume even with PostgreSQL, since the ledger waits there for the database.
# Docker's own 10 seconds to stop are too few to drain and then save it.
#
# CI does not build this image.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /weir ./cmd/weir && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /weir /weir
COPY --from=build --chown=65532:65532 /data /data
COPY --from=build --chown=65532:65532 /data /tmp
USER 65532:65532
WORKDIR /data
VOLUME /data
ENV WEIR_ADMIN_LISTEN=:9090
EXPOSE 8080 9090
ENTRYPOINT ["/weir", "serve"]
