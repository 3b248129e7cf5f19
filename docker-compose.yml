# retryd on Postgres, for trying it out. Its ports are published on loopback only, since nothing authenticates callers.
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: retryd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-retryd}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's set-up server answers on the socket before the real one starts.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=retryd]
      interval: 2s
      timeout: 3s
      retries: 30

  retryd:
    build: .
    command: [serve, "--listen=0.0.0.0:50051", "--http-listen=0.0.0.0:8080", --allow-unauthenticated]
    environment:
      DATABASE_URL: postgres://retryd@postgres/retryd
      PGPASSWORD: ${POSTGRES_PASSWORD:-retryd}
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8080:8080
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, retryd, health]
      interval: 5s
      timeout: 6s
      retries: 5
    restart: unless-stopped

volumes:
  postgres:
