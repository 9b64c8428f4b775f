# An image that jobs run in: Debian, and the packages that NAME/packages lists.

ARG BASE=debian:bookworm-slim
FROM $BASE

ARG NAME=default
COPY $NAME/packages /usr/local/share/sandq/packages
RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive xargs apt-get install --yes --no-install-recommends \
        </usr/local/share/sandq/packages && \
    apt-get clean && rm -rf /var/lib/apt/lists/*
