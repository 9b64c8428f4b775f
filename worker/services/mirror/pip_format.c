/*
 * Python's simple index, as HTML (PEP 503) or JSON (PEP 691), with metadata files (PEP 658).
 *
 *   /-/pip/INDEX/PROJECT/
 *   /-/pip/INDEX/PROJECT/TAG/FILE[.metadata]
 *
 * TAG comes from the link's host and path, since one page may list files of one name in several places.
 */
#include "worker/services/mirror/format.h"

#include "common/alloc/alloc.h"
#include "common/base/digest.h"
#include "common/http/url.h"
#include "common/json/text.h"
#include "worker/services/network/local_server.h"

#include <ctype.h>

#define JSON_TYPE "application/vnd.pypi.simple.v1+json"
#define HTML_TYPES "application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"

enum {
    MAX_NAME_BYTES = 256,
    TAG_DIGITS = 8,
};

static bool ends_with(const char *text, const char *end)
{
    size_t size = strlen(text), end_size = strlen(end);
    return size > end_size && strcasecmp(text + size - end_size, end) == 0;
}

/* The form of PEP 503: lower case, with one '-' for each run of separators. NULL if it is no name. */
static char *normalise(struct slice name)
{
    if (name.size == 0 || name.size > MAX_NAME_BYTES || !isalnum((unsigned char)name.data[0]))
        return NULL;
    AUTO_FREE char *normal = alloc_zeroed(name.size + 1, 1);
    for (size_t i = 0, size = 0; i < name.size; i++) {
        if (isalnum((unsigned char)name.data[i]))
            normal[size++] = (char)tolower((unsigned char)name.data[i]);
        else if (!strchr("-_.", name.data[i]))
            return NULL;
        else if (normal[size - 1] != '-')
            normal[size++] = '-';
    }
    return TAKE_PTR(normal);
}

static bool find_route(const struct index_list *indexes, const char *path, struct mirror_route *route)
{
    struct slice rest = slice_of(path);
    route->index = index_list_find(indexes, &pip_format, http_take_item(&rest, "/"));
    route->package = normalise(http_take_item(&rest, "/"));
    if (!route->index || !route->package)
        return false;
    route->page_url = alloc_printf("%s%s/", route->index->url, route->package);
    route->files_url =
        alloc_printf(LOCAL_SERVER_URL "%s%s/%s/", pip_format.prefix, route->index->name, route->package);
    route->wants_metadata = ends_with(rest.data, METADATA_SUFFIX);
    if (rest.size > 0)
        route->file =
            alloc_copy(rest.data, rest.size - (route->wants_metadata ? strlen(METADATA_SUFFIX) : 0));
    return true;
}

static const char *choose_accept(const char *accepted)
{
    return strstr(accepted, JSON_TYPE) ? JSON_TYPE ", " HTML_TYPES : HTML_TYPES;
}

/* A page may also link to the index's other pages, such as those of its user. */
static bool is_distribution(const char *name)
{
    static const char *const endings[] = {".whl",    ".zip", ".tar",    ".tar.gz", ".tgz",      ".tar.bz2",
                                          ".tar.xz", ".tbz", ".tar.lz", ".txz",    ".tar.lzma", ".tlz"};
    for (size_t i = 0; i < LENGTH_OF(endings); i++)
        if (ends_with(name, endings[i]))
            return true;
    return false;
}

static char *rewrite_link(const struct package_page *page, const char *url, bool has_metadata)
{
    AUTO_FREE char *path = url_part(url, CURLUPART_PATH);
    const char *slash = path ? strrchr(path, '/') : NULL;
    AUTO_FREE char *name = slash ? url_unescape(slice_of(slash + 1)) : NULL;
    if (!name || !is_distribution(name))
        return NULL;
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST);
    AUTO_FREE char *place = alloc_printf("%s%s", host ?: "", path);
    char tag[SHA256_TEXT_SIZE];
    sha256_text(slice_of(place), tag);
    tag[TAG_DIGITS] = '\0';

    /* The fragment holds the file's digest, which pip checks. */
    const char *fragment = strchrnul(url, '#');
    AUTO_FREE char *source = alloc_copy(url, (size_t)(fragment - url));
    AUTO_FREE char *file = alloc_printf("%s/%s", tag, name);
    page->on_link(page->context, &(struct package_link){file, source, has_metadata});
    AUTO_FREE char *escaped = url_escape(name);
    return alloc_printf("%s%s/%s%s", page->files_url, tag, escaped, fragment);
}

static bool is_set(struct slice entry, const char *name)
{
    struct slice value = json_text_member(entry, name);
    return value.data && !slice_is(value, "false") && !slice_is(value, "null");
}

static char *rewrite_file(const struct package_page *page, UNUSED const char *key, struct slice entry,
                          struct slice *old_link)
{
    *old_link = json_text_member(entry, "url");
    AUTO_FREE char *url = json_page_resolve(page, *old_link);
    bool has_metadata = is_set(entry, "core-metadata") || is_set(entry, "dist-info-metadata");
    return url ? rewrite_link(page, url, has_metadata) : NULL;
}

static struct page_rewriter *rewrite_page(const char *content_type, const struct package_page *page)
{
    static const char *const members[] = {"meta", "name", "versions", NULL};
    static const struct json_page_schema schema = {JSON_TYPE, "files", members, rewrite_file};
    return strcasestr(content_type, "json") ? json_page_rewriter(page, &schema)
                                            : html_page_rewriter(page, rewrite_link);
}

const struct index_format pip_format = {"/-/pip/", find_route, choose_accept, rewrite_page};
