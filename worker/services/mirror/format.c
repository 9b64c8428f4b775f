#include "worker/services/mirror/format.h"

#include "common/http/url.h"

bool mirror_route_find(const struct index_list *indexes, struct slice target, struct mirror_route *route)
{
    AUTO_FREE char *path = memchr(target.data, '?', target.size) ? NULL : url_unescape(target);
    if (!path)
        return false;
    /* npm has the root, and so every path that is not pip's. */
    const struct index_format *format = text_starts_with(path, pip_format.prefix) ? &pip_format : &npm_format;
    return text_starts_with(path, format->prefix) &&
           format->route(indexes, path + strlen(format->prefix), route);
}

void mirror_route_release(struct mirror_route *route)
{
    free(route->package);
    free(route->page_url);
    free(route->files_url);
    free(route->file);
    *route = (struct mirror_route){0};
}
