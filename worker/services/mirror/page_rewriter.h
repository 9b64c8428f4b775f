/*
 * Rewrites a package's page as it arrives, so that its links lead to the mirror. The output is built from
 * the parts that an installer needs, so nothing else that the index's host serves can pass for a page.
 */
#pragma once

#include "common/base/buffer.h"

enum {
    PAGE_MAX_ENTRY_BYTES = 8 << 20, /* of the part that is held at once: a link, a release or a member */
};

struct link {
    const char *file; /* its name at the mirror */
    const char *url;
    bool has_metadata;
};

/* All of it must outlive the reader. */
struct page {
    const char *package;   /* its name */
    const char *url;       /* where it was found, after any redirect */
    const char *files_url; /* what the new links start with */
    struct buffer *output;
    void (*on_link)(void *context, const struct link *link);
    void *context;
};

/* The first member of each kind's own struct. A false answer means that the page cannot be read. */
struct page_reader {
    const char *content_type; /* of the output */
    bool (*feed)(struct page_reader *reader, struct slice bytes);
    bool (*finish)(struct page_reader *reader);
    void (*destroy)(struct page_reader *reader);
};

/* Returns what stands for the link `url`, which is absolute, in the output; or NULL to leave it out. */
typedef char *html_link_fn(const struct page *page, const char *url, bool has_metadata);

/* Keeps the anchors, with their data- attributes. */
struct page_reader *html_page_read(const struct page *page, html_link_fn *rewrite);

/* A JSON object, one of whose members lists the releases or the files. */
struct json_layout {
    const char *content_type;
    const char *list;
    const char *const *other_members; /* those to keep; NULL-terminated */

    /*
     * Gives the JSON text of an entry's link in `old_link`, and returns the URL that takes its place, or NULL
     * to leave the entry out. `key` is NULL where the list is an array.
     */
    char *(*rewrite)(const struct page *page, const char *key, struct slice entry, struct slice *old_link);
};

struct page_reader *json_page_read(const struct page *page, const struct json_layout *layout);

/* The absolute URL in the JSON text of a link, or NULL. */
char *json_page_resolve(const struct page *page, struct slice link);
