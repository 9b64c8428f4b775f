#include "worker/services/mirror/index.h"

#include "common/alloc/alloc.h"
#include "common/http/url.h"

#include <strings.h>

struct package_index *index_list_add(struct index_list *list, const struct index_format *format,
                                     const char *name, const char *url, bool keeps_login, struct error *error)
{
    static const CURLUPart secret_parts[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_OPTIONS,
                                             CURLUPART_QUERY, CURLUPART_FRAGMENT};
    CLEANUP(curl_url_cleanup_at) CURLU *parts = alloc_checked(curl_url());
    CLEANUP(curl_free_at) char *plain = NULL;
    bool good = curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK;
    for (size_t i = 0; good && i < LENGTH_OF(secret_parts); i++)
        good = curl_url_set(parts, secret_parts[i], NULL, 0) == CURLUE_OK;

    struct destination host;
    if (!good || curl_url_get(parts, CURLUPART_URL, &plain, 0) != CURLUE_OK ||
        !text_starts_with(plain, "http") || !destination_of_url(plain, &host)) {
        error_set(error, EINVAL, "an index must be an http:// or https:// URL");
        return NULL;
    }
    list->items = alloc_checked(reallocarray(list->items, list->count + 1, sizeof *list->items));
    list->items[list->count] = (struct package_index){
        .format = format,
        .name = alloc_string(name),
        .url = alloc_printf("%s%s", plain, plain[strlen(plain) - 1] == '/' ? "" : "/"),
        .host = host,
        .authorization = keeps_login ? url_basic_login(url) : NULL,
    };
    return &list->items[list->count++];
}

const struct package_index *index_list_find(const struct index_list *list, const struct index_format *format,
                                            struct slice name)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].format == format && slice_is(name, list->items[i].name))
            return &list->items[i];
    return NULL;
}

void index_list_shorten(struct index_list *list, size_t count)
{
    while (list->count > count) {
        struct package_index *last = &list->items[--list->count];
        free(last->name);
        free(last->url);
        free(last->authorization);
        host_list_release(&last->unverified_hosts);
        buffer_release(&last->certificates);
    }
}

void index_list_release(struct index_list *list)
{
    index_list_shorten(list, 0);
    free(list->items);
    *list = (struct index_list){0};
}

static bool is_same(const struct destination *a, const struct destination *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

bool index_owns_url(const struct package_index *index, const char *url)
{
    struct destination destination;
    return strncasecmp(url, index->url, strcspn(index->url, ":") + 1) == 0 &&
           destination_of_url(url, &destination) && is_same(&destination, &index->host);
}

bool index_verifies_host(const struct package_index *index, const struct destination *destination)
{
    return !index->is_unverified && !host_list_matches(&index->unverified_hosts, destination);
}

bool index_includes_host(const struct package_index *index, const struct destination *destination)
{
    return is_same(destination, &index->host) || is_same(destination, &index->files_host);
}
