# Any Linux image will do that has sh, and python3 (3.11 or later) with pip.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY . /source
WORKDIR /source
RUN python3 -m venv --without-pip /opt/spystats \
    && python3 -m pip --python /opt/spystats/bin/python install --no-cache-dir --constraint constraints.txt . \
    && find /opt/spystats -type d -name tests -path '*/numpy/*' -prune -exec rm -r {} + \
    && install -m 755 deploy/container/entrypoint deploy/container/healthcheck /opt/spystats/bin/

FROM ${BASE}
LABEL org.opencontainers.image.title="spystats" \
      org.opencontainers.image.description="A metrics sidecar that keeps your numbers in MySQL" \
      org.opencontainers.image.licenses="MIT"
COPY --from=build /opt/spystats /opt/spystats
# Group 0 may write too, for platforms that assign a user id of their own.
RUN echo 'spystats:x:10001:10001::/var/lib/spystats:/sbin/nologin' >> /etc/passwd \
    && echo 'spystats:x:10001:' >> /etc/group \
    && install -d -o 10001 -g 0 -m 770 /var/lib/spystats \
    && ln -s /opt/spystats/bin/spystats /usr/local/bin/spystats
ENV SPYSTATS_STATE_DIR=/var/lib/spystats
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/spystats
VOLUME /var/lib/spystats
EXPOSE 8127/tcp 8125/udp 8125/tcp
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["/opt/spystats/bin/healthcheck"]
STOPSIGNAL SIGTERM
ENTRYPOINT ["/opt/spystats/bin/entrypoint"]
CMD ["run"]
