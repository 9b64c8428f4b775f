/* The only place where the mirror connects to a server, and so where its rules and logins are applied. */
#pragma once

#include "common/http/status.h"
#include "worker/services/mirror/index.h"
#include "worker/services/network/network.h"

struct mirror_failure {
    enum http_status status;
    char reason[512]; /* one line for the sandbox, with a host but never the rest of a URL */
};

/* What all downloads share. */
struct downloader;

/* The arguments must outlive the downloader. */
int downloader_open(struct event_base *base, const struct settings *settings, struct network *network,
                    const struct index_list *indexes, struct downloader **downloader, struct error *error);

/* Every download has been destroyed by now. Accepts NULL. */
void downloader_close(struct downloader *downloader);

struct download_head {
    const char *url; /* after any redirect; valid until the download is destroyed */
    const char *content_type;
    int64_t size; /* -1 if it is not known */
};

/* The callbacks run from the event loop. Only `on_end` may destroy the download. */
struct download_handler {
    /* Called once, for a status of 200. */
    void (*on_head)(void *context, const struct download_head *head);

    /* Whether the receiver can take bytes now. If not, the download waits for download_resume(). */
    bool (*has_room)(void *context);

    /* False if the bytes are malformed, which ends the download. */
    bool (*on_bytes)(void *context, struct slice bytes);

    /* `failure` is NULL on success. */
    void (*on_end)(void *context, const struct mirror_failure *failure);
};

struct download_spec {
    const struct package_index *index; /* the one that has the page, or links to the file */
    const char *url;                   /* copied */
    const char *accept; /* a constant for a page, which may then come compressed; NULL for a file */
    bool is_head;
    int64_t max_bytes;
    const void *owner; /* as for lookup_start() */
    const struct download_handler *handler;
    void *context;
};

struct mirror_download;

struct mirror_download *download_start(struct downloader *downloader, const struct download_spec *spec);

/* Continues a download that was waiting for has_room(). */
void download_resume(struct mirror_download *download);

/* Accepts NULL. */
void download_destroy(struct mirror_download *download);
