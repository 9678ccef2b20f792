# The agent, MariaDB and Grafana. The secrets come from a file named .env beside this one; see docs/deployment.md.
name: spystats

services:
  spystats:
    build: ../..
    environment:
      SPYSTATS_DB_URL: mysql://spy@db:3306/stats
      SPYSTATS_DB_PASSWORD: ${DB_PASSWORD:?set it in .env}
      SPYSTATS_TOKEN: ${SPYSTATS_TOKEN:?set it in .env}
      SPYSTATS_SERVER: ${SPYSTATS_SERVER:-compose}
      # StatsD has no login: whatever joins this project's network may send.
      SPYSTATS_STATSD: 0.0.0.0:8125
    ports:
      - 127.0.0.1:8127:8127
      - 127.0.0.1:8125:8125/udp
      - 127.0.0.1:8125:8125/tcp
    volumes:
      - spool:/var/lib/spystats
    # For the order of stopping. The agent spools until the database answers.
    depends_on: [db]
    stop_grace_period: 30s
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

  db:
    image: mariadb:11.4
    command: [--innodb-buffer-pool-size=512M]
    environment:
      MARIADB_DATABASE: stats
      MARIADB_USER: spy
      MARIADB_PASSWORD: ${DB_PASSWORD:?set it in .env}
      MARIADB_ROOT_PASSWORD: ${DB_ROOT_PASSWORD:?set it in .env}
      READER_PASSWORD: ${DB_READER_PASSWORD:?set it in .env}
    volumes:
      - db:/var/lib/mysql
      - ./create-reader.sh:/docker-entrypoint-initdb.d/create-reader.sh:ro
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 10s
      start_period: 60s
    stop_grace_period: 60s
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      SPYSTATS_DB_HOST: db:3306
      SPYSTATS_DB_NAME: stats
      SPYSTATS_DB_USER: reader
      SPYSTATS_DB_PASSWORD: ${DB_READER_PASSWORD:?set it in .env}
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - grafana:/var/lib/grafana
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro
    depends_on:
      db:
        condition: service_healthy
    restart: unless-stopped

volumes:
  spool:
  db:
  grafana:
