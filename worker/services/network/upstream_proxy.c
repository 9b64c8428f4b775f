#include "worker/services/network/upstream_proxy.h"

#include "common/alloc/alloc.h"
#include "common/http/url.h"

/* As in curl, a name stands for its subdomains too, and a malformed entry is skipped. */
static void add_bypass(struct upstream_proxy *upstream, const char *entry)
{
    struct address_range range;
    struct host_pattern pattern;
    if (strcmp(entry, "*") == 0) {
        upstream->is_set = false;
    } else if (address_range_parse(entry, &range)) {
        upstream->bypassed_ranges = alloc_checked(
            reallocarray(upstream->bypassed_ranges, upstream->bypassed_range_count + 1, sizeof range));
        upstream->bypassed_ranges[upstream->bypassed_range_count++] = range;
    } else if (host_pattern_parse(slice_of(entry + strspn(entry, "*.")), &pattern)) {
        host_list_add(&upstream->bypassed_hosts, &pattern);
        pattern.subdomains = true;
        host_list_add(&upstream->bypassed_hosts, &pattern);
    }
}

int upstream_proxy_parse(const char *url, const char *no_proxy, struct upstream_proxy *upstream,
                         struct error *error)
{
    struct upstream_proxy made = {.is_set = url && *url};
    if (made.is_set) {
        AUTO_FREE char *whole = alloc_printf("%s%s", strstr(url, "://") ? "" : "http://", url);
        if (!text_starts_with(whole, "http://") || !destination_of_url(whole, &made.destination))
            return error_set(error, EINVAL, "it is not http://[USER:PASSWORD@]HOST[:PORT]");
        made.login = url_basic_login(whole);

        AUTO_FREE char *entries = alloc_printf("localhost,127.0.0.0/8,::1,%s", no_proxy ?: "");
        for (char *rest = entries, *entry; (entry = strsep(&rest, ", "));)
            add_bypass(&made, entry);
    }
    *upstream = made;
    return 0;
}

void upstream_proxy_release(struct upstream_proxy *upstream)
{
    free(upstream->login);
    host_list_release(&upstream->bypassed_hosts);
    free(upstream->bypassed_ranges);
    *upstream = (struct upstream_proxy){0};
}

bool upstream_proxy_serves(const struct upstream_proxy *upstream, const struct destination *destination)
{
    struct address address;
    if (address_parse(destination->host, &address))
        for (size_t i = 0; i < upstream->bypassed_range_count; i++)
            if (address_range_holds(&upstream->bypassed_ranges[i], &address))
                return false;
    return upstream->is_set && !host_list_matches(&upstream->bypassed_hosts, destination);
}

void upstream_proxy_append_request(const struct upstream_proxy *upstream,
                                   const struct destination *destination, struct buffer *request)
{
    char target[DESTINATION_TEXT_SIZE];
    destination_format(destination, target);
    buffer_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
    if (upstream->login)
        buffer_printf(request, "Proxy-Authorization: %s\r\n", upstream->login);
    buffer_append_text(request, "\r\n");
}
