#include "worker/services/mirror/format.h"

#include "common/http/url.h"

/* The first format whose prefix matches serves a path. */
static const struct index_format *const formats[] = {&pip_format, &npm_format};

bool mirror_route_find(const struct index_list *indexes, struct slice target, struct mirror_route *route)
{
    AUTO_FREE char *path = memchr(target.data, '?', target.size) ? NULL : url_unescape(target);
    for (size_t i = 0; path && i < LENGTH_OF(formats); i++) {
        size_t size = strlen(formats[i]->prefix);
        if (strncmp(path, formats[i]->prefix, size) == 0)
            return formats[i]->route(indexes, path + size, route);
    }
    return false;
}

void mirror_route_release(struct mirror_route *route)
{
    free(route->package);
    free(route->page_url);
    free(route->files_url);
    free(route->file);
    *route = (struct mirror_route){0};
}
