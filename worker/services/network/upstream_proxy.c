#include "worker/services/network/upstream_proxy.h"

#include "common/alloc/alloc.h"
#include "common/base/base64.h"

#include <curl/curl.h>

static void read_credentials(const char *url, struct buffer *credentials)
{
    CURLU *parts = alloc_checked(curl_url());
    char *user = NULL, *password = NULL;
    if (curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_USER, &user, CURLU_URLDECODE) == CURLUE_OK) {
        curl_url_get(parts, CURLUPART_PASSWORD, &password, CURLU_URLDECODE);
        AUTO_FREE char *pair = alloc_printf("%s:%s", user, password ? password : "");
        base64_encode(credentials, slice_of(pair));
    }
    curl_free(user);
    curl_free(password);
    curl_url_cleanup(parts);
}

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
        read_credentials(whole, &made.credentials);

        AUTO_FREE char *entries = alloc_printf("localhost,127.0.0.0/8,::1,%s", no_proxy ? no_proxy : "");
        for (char *rest = entries, *entry; (entry = strsep(&rest, ", "));)
            add_bypass(&made, entry);
    }
    *gateway = made;
    return 0;
}

void gateway_release(struct gateway *gateway)
{
    buffer_release(&gateway->credentials);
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
    if (gateway->credentials.size > 0)
        buffer_printf(request, "Proxy-Authorization: Basic %s\r\n", gateway->credentials.data);
    buffer_append_text(request, "\r\n");
}
