#include "worker/services/network/upstream_proxy.h"

#include "common/alloc/alloc.h"
#include "common/http/url.h"

/* As curl has it: a name stands for its subdomains too, and what makes no sense is skipped. */
static void add_bypass(struct gateway *gateway, const char *entry)
{
    struct address_range range;
    struct host_pattern pattern;
    if (strcmp(entry, "*") == 0) {
        gateway->is_set = false;
    } else if (address_range_parse(entry, &range)) {
        gateway->bypassed_ranges = alloc_checked(
            reallocarray(gateway->bypassed_ranges, gateway->bypassed_range_count + 1, sizeof range));
        gateway->bypassed_ranges[gateway->bypassed_range_count++] = range;
    } else if (host_pattern_parse(slice_of(entry + strspn(entry, "*.")), &pattern)) {
        host_list_add(&gateway->bypassed_hosts, &pattern);
        pattern.subdomains = true;
        host_list_add(&gateway->bypassed_hosts, &pattern);
    }
}

int gateway_parse(const char *url, const char *no_proxy, struct gateway *gateway, struct error *error)
{
    struct gateway made = {.is_set = url && *url};
    if (made.is_set) {
        AUTO_FREE char *whole = alloc_printf("%s%s", strstr(url, "://") ? "" : "http://", url);
        if (strncmp(whole, "http://", strlen("http://")) != 0 ||
            !destination_of_url(whole, &made.destination))
            return error_set(error, EINVAL, "it is not http://[USER:PASSWORD@]HOST[:PORT]");
        made.login = url_basic_login(whole);

        AUTO_FREE char *entries = alloc_printf("localhost,127.0.0.0/8,::1,%s", no_proxy ? no_proxy : "");
        for (char *rest = entries, *entry; (entry = strsep(&rest, ", "));)
            add_bypass(&made, entry);
    }
    *gateway = made;
    return 0;
}

void gateway_release(struct gateway *gateway)
{
    free(gateway->login);
    host_list_release(&gateway->bypassed_hosts);
    free(gateway->bypassed_ranges);
    *gateway = (struct gateway){0};
}

bool gateway_serves(const struct gateway *gateway, const struct destination *destination)
{
    struct address address;
    if (address_parse(destination->host, &address))
        for (size_t i = 0; i < gateway->bypassed_range_count; i++)
            if (address_range_holds(&gateway->bypassed_ranges[i], &address))
                return false;
    return gateway->is_set && !host_list_matches(&gateway->bypassed_hosts, destination);
}

void gateway_append_request(const struct gateway *gateway, const struct destination *destination,
                            struct buffer *request)
{
    char target[DESTINATION_TEXT_SIZE];
    destination_format(destination, target);
    buffer_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
    if (gateway->login)
        buffer_printf(request, "Proxy-Authorization: %s\r\n", gateway->login);
    buffer_append_text(request, "\r\n");
}
