/* What the mirror knows of one kind of index: which paths it serves, and how it rewrites a package's page. */
#pragma once

#include "worker/services/mirror/index.h"
#include "worker/services/mirror/page_rewriter.h"

#define METADATA_SUFFIX ".metadata"

/* What a request asks for. The package's checked name is the only part of it that goes to the index. */
struct mirror_route {
    const struct package_index *index;
    char *package;
    char *page_url;  /* of the package, at the index */
    char *files_url; /* at the mirror; the names of the package's files follow it */
    char *file;      /* NULL for the page itself */
    bool wants_metadata;
};

struct index_format {
    const char *prefix; /* of its paths at the mirror */

    /* `path` is unescaped, and follows the prefix. False if it names neither a package nor a file of one. */
    bool (*route)(const struct index_list *indexes, const char *path, struct mirror_route *route);

    /* The Accept header for the index: one of a few constants, chosen by the client's own header. */
    const char *(*choose_accept)(const char *accepted);

    struct page_rewriter *(*rewrite_page)(const char *content_type, const struct package_page *page);
};

extern const struct index_format pip_format, npm_format;

/* `target` comes from the request line. Release the route even after a failure. */
bool mirror_route_find(const struct index_list *indexes, struct slice target, struct mirror_route *route);
void mirror_route_release(struct mirror_route *route);
