# Every service of compose.yaml. The context is the project's folder, and the last stage is sandq itself:
#
#     docker build --file compose/Dockerfile --tag localhost/sandq/sandq .

ARG BASE=debian:bookworm-slim

FROM $BASE AS debian
COPY compose/lib/shell.sh compose/lib/packages.sh /opt/sandq/lib/
COPY compose/lib/install /usr/local/sbin/install-packages
RUN useradd --system --uid 900 --home-dir /data --create-home sandq


FROM debian AS redis
RUN install-packages redis-server
COPY compose/redis /opt/sandq/redis
USER sandq
ENTRYPOINT ["/opt/sandq/redis/serve", "/data", "6379"]


FROM debian AS java
RUN install-packages default-jre-headless kcat
ENV XDG_CACHE_HOME=/opt/cache

FROM java AS kafka-jars
RUN install-packages maven
COPY compose/kafka/fetch compose/kafka/pom.xml /opt/sandq/kafka/
RUN /opt/sandq/kafka/fetch

FROM java AS kafka
COPY --from=kafka-jars --chown=sandq /opt/cache /opt/cache
COPY compose/kafka /opt/sandq/kafka
USER sandq
ENTRYPOINT ["/opt/sandq/kafka/serve", "/data", "9092", "9192"]


FROM debian AS build
RUN install-packages --for-build
COPY . /source
RUN cmake -S /source -B /build -G Ninja && cmake --build /build && DESTDIR=/staged cmake --install /build
# This finds the packages of the libraries that the programs were linked with, so no list of them can go stale.
RUN objdump --private-headers /staged/usr/local/bin/* | awk '$1 == "NEEDED" && !/libsandq/ { print "*/" $2 }' | \
    xargs dpkg-query --search | cut -d: -f1 | sort -u >/libraries

FROM debian AS sandq
COPY --from=build /libraries /opt/sandq/libraries
RUN xargs install-packages ca-certificates curl </opt/sandq/libraries
COPY --from=build /staged/ /
RUN ldconfig
USER sandq
CMD ["sandq", "--help"]
