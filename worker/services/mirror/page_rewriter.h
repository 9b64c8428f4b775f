/*
 * Rewrites a package's page as it arrives, so that its links lead to the mirror. The output is built from
 * the parts that an installer needs, so nothing else that the index's host serves can pass for a page.
 */
#pragma once

#include "common/base/buffer.h"

enum {
    PAGE_MAX_ENTRY_BYTES = 8 << 20, /* of the part that is held at once: a link, a release or a member */
};

struct package_link {
    const char *file; /* its name at the mirror */
    const char *url;
    bool has_metadata;
};

/* Everything here must outlive the rewriter. */
struct package_page {
    const char *package;   /* its name */
    const char *url;       /* where it was found, after any redirect */
    const char *files_url; /* what the new links start with */
    struct buffer *output;
    void (*on_link)(void *context, const struct package_link *link);
    void *context;
};

/* The first member of each kind's own struct. False means that the page cannot be read. */
struct page_rewriter {
    const char *content_type; /* of the output */
    bool (*feed)(struct page_rewriter *rewriter, struct slice bytes);
    bool (*finish)(struct page_rewriter *rewriter);
    void (*destroy)(struct page_rewriter *rewriter);
};

/* Returns the link that replaces the absolute `url` in the output, or NULL to leave it out. */
typedef char *html_link_fn(const struct package_page *page, const char *url, bool has_metadata);

/* Keeps the anchors, with their data- attributes. */
struct page_rewriter *html_page_rewriter(const struct package_page *page, html_link_fn *rewrite);

/* A JSON object, one of whose members lists the releases or the files. */
struct json_page_schema {
    const char *content_type;
    const char *list;
    const char *const *other_members; /* those to keep; NULL-terminated */

    /*
     * Gives the JSON text of an entry's link in `old_link`, and returns the URL that takes its place, or NULL
     * to leave the entry out. `key` is NULL where the list is an array.
     */
    char *(*rewrite)(const struct package_page *page, const char *key, struct slice entry,
                     struct slice *old_link);
};

struct page_rewriter *json_page_rewriter(const struct package_page *page,
                                         const struct json_page_schema *schema);

/* The absolute URL in the JSON text of a link, or NULL. */
char *json_page_resolve(const struct package_page *page, struct slice link);
