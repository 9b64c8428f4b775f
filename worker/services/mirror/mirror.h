/*
 * A read-only mirror of the package indexes, which a sandbox reaches on its own loopback. It serves a
 * package's page and the files that the page links to, and makes every request to an index itself.
 */
#pragma once

#include "worker/services/mirror/download.h"
#include "worker/services/mirror/link_cache.h"
#include "worker/services/network/local_server.h"

struct mirror {
    const struct settings *settings;
    struct index_list indexes;
    struct downloader *downloader;
    struct link_cache links;
};

/* Takes the indexes. Close the mirror even after a failure. */
int mirror_open(struct mirror *mirror, struct event_base *base, const struct settings *settings,
                struct network *network, struct index_list *indexes, struct error *error);

/* Every sandbox has been destroyed by now. Accepts a zeroed mirror. */
void mirror_close(struct mirror *mirror);

/* One user of the mirror, such as an install. It may be freed before its requests are destroyed. */
struct mirror_client {
    struct local_server server; /* for the sandbox's grant */
    struct mirror *mirror;

    /* The last failure other than a 404, which pip would not show. Its reason is empty if there was none. */
    struct mirror_failure failure;
};

struct mirror_client mirror_client_of(struct mirror *mirror);
