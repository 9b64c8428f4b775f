/*
 * An npm registry. A tarball has the path that the public registry gives it, wherever the index keeps it, so
 * a lock file that was made against that registry works against the mirror. For that, npm has the root of the
 * mirror, and other formats are below /-/, which npm keeps free of packages.
 *
 *   /[@SCOPE/]NAME
 *   /[@SCOPE/]NAME/-/NAME-VERSION.tgz
 */
#include "worker/services/mirror/format.h"

#include "common/alloc/alloc.h"
#include "common/http/url.h"
#include "common/json/text.h"
#include "worker/services/network/local_server.h"

#include <ctype.h>

#define ABBREVIATED_TYPE "application/vnd.npm.install-v1+json"
#define FILES_FOLDER "/-/"

enum {
    MAX_NAME_BYTES = 214,
};

/* A word cannot start with a dot, so it cannot name a parent folder. */
static bool is_word(struct slice word)
{
    for (size_t i = 0; i < word.size; i++)
        if (!isalnum((unsigned char)word.data[i]) && !strchr("-_.~!*'()", word.data[i]))
            return false;
    return word.size > 0 && word.data[0] != '.';
}

static bool find_route(const struct index_list *indexes, const char *path, struct mirror_route *route)
{
    struct slice rest = slice_of(path), scope = {"", 0};
    bool is_scoped = path[0] == '@';
    if (is_scoped)
        scope = http_take_item(&rest, "/");
    struct slice name = http_take_until(&rest, "/");
    size_t size = (size_t)(rest.data - path);
    if (size > MAX_NAME_BYTES || !is_word(name) || (is_scoped && !is_word(slice_skip(scope, 1))) ||
        (rest.size > 0 && !http_starts_with(rest, FILES_FOLDER)))
        return false;
    route->index =
        index_list_find(indexes, &npm_format, scope) ?: index_list_find(indexes, &npm_format, slice_of(""));
    if (!route->index)
        return false;

    route->package = alloc_copy(path, size);
    route->page_url = alloc_printf("%s%.*s%s%.*s", route->index->url, SLICE_ARGS(scope),
                                   is_scoped ? "%2f" : "", SLICE_ARGS(name));
    route->files_url = alloc_printf(LOCAL_SERVER_URL "%s%s" FILES_FOLDER, npm_format.prefix, route->package);
    if (rest.size > 0)
        route->file = alloc_string(rest.data + strlen(FILES_FOLDER));
    return true;
}

static const char *choose_accept(const char *accepted)
{
    bool wants_all = http_starts_with(slice_of(accepted), "application/json");
    return wants_all ? "application/json" : ABBREVIATED_TYPE ", application/json;q=0.8, */*;q=0.1";
}

static char *rewrite_release(const struct package_page *page, const char *version, struct slice entry,
                             struct slice *old_link)
{
    *old_link = json_text_member(json_text_member(entry, "dist"), "tarball");
    AUTO_FREE char *url = json_page_resolve(page, *old_link);
    if (!url || !version)
        return NULL;
    const char *slash = strchr(page->package, '/');
    AUTO_FREE char *file = alloc_printf("%s-%s.tgz", slash ? slash + 1 : page->package, version);
    page->on_link(page->context, &(struct package_link){.file = file, .url = url});
    AUTO_FREE char *escaped = url_escape(file);
    return alloc_printf("%s%s", page->files_url, escaped);
}

static struct page_rewriter *rewrite_page(UNUSED const char *content_type, const struct package_page *page)
{
    static const char *const members[] = {"name", "dist-tags", "modified", "time", NULL};
    static const struct json_page_schema schema = {"application/json", "versions", members, rewrite_release};
    return json_page_rewriter(page, &schema);
}

const struct index_format npm_format = {"/", find_route, choose_accept, rewrite_page};
