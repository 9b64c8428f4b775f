#include "worker/services/network/destination.h"

#include "common/http/url.h"
#include "worker/services/network/address.h"

#include <ctype.h>
#include <stdio.h>

bool port_parse(struct slice text, uint16_t *port)
{
    unsigned number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit((unsigned char)text.data[i]))
            return false;
        number = number * 10 + (unsigned)(text.data[i] - '0');
        if (number > UINT16_MAX)
            return false;
    }
    if (number > 0)
        *port = (uint16_t)number;
    return number > 0;
}

static bool is_name(const char *text)
{
    for (const char *label = text;; label++) {
        size_t size = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        /* A last label of digits is a broken address, which some resolver might yet make sense of. */
        if (label[size] == '\0')
            return strspn(label, "0123456789") < size;
        if (size == 0 || label[size] != '.')
            return false;
        label += size;
    }
}

bool destination_of(struct slice host, uint16_t port, struct destination *destination)
{
    if (host.size > 0 && host.data[host.size - 1] == '.')
        host.size--;
    if (host.size >= HOST_SIZE || slice_has_nul(host))
        return false;
    struct destination made = {.port = port};
    for (size_t i = 0; i < host.size; i++)
        made.host[i] = (char)tolower((unsigned char)host.data[i]);

    struct address address;
    made.is_address = address_parse(made.host, &address);
    if (made.is_address)
        address_format(&address, made.host);
    else if (!is_name(made.host))
        return false;
    *destination = made;
    return true;
}

bool destination_parse(struct slice text, uint16_t default_port, struct destination *destination)
{
    if (text.size == 0)
        return false;
    bool bracketed = text.data[0] == '[';
    const char *end = text.data + text.size;
    const char *after = memchr(text.data, bracketed ? ']' : ':', text.size);
    struct slice host = {text.data + bracketed, (size_t)((after ?: end) - text.data) - bracketed};
    if (bracketed && (!after || !memchr(host.data, ':', host.size)))
        return false;

    uint16_t port = default_port;
    const char *colon = after ? after + bracketed : end;
    if (colon < end &&
        (*colon != ':' || !port_parse((struct slice){colon + 1, (size_t)(end - colon - 1)}, &port)))
        return false;
    return destination_of(host, port, destination);
}

bool destination_of_url(const char *url, struct destination *destination)
{
    CLEANUP(curl_url_cleanup_at) CURLU *parts = curl_url();
    CLEANUP(curl_free_at) char *host = NULL;
    CLEANUP(curl_free_at) char *port_text = NULL;
    if (!parts || curl_url_set(parts, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK ||
        curl_url_get(parts, CURLUPART_HOST, &host, 0) != CURLUE_OK)
        return false;
    uint16_t port = ANY_PORT;
    if (curl_url_get(parts, CURLUPART_PORT, &port_text, CURLU_DEFAULT_PORT) == CURLUE_OK)
        port_parse(slice_of(port_text), &port);
    return destination_parse(slice_of(host), port, destination);
}

void destination_format(const struct destination *destination, char text[DESTINATION_TEXT_SIZE])
{
    snprintf(text, DESTINATION_TEXT_SIZE, strchr(destination->host, ':') ? "[%s]:%u" : "%s:%u",
             destination->host, destination->port);
}

bool host_pattern_parse(struct slice text, struct host_pattern *pattern)
{
    struct host_pattern made = {.subdomains = slice_starts_with(text, "*.")};
    if (made.subdomains)
        text = slice_skip(text, 2);
    if (!destination_of(text, ANY_PORT, &made.base) && !destination_parse(text, ANY_PORT, &made.base))
        return false;
    if (made.subdomains && made.base.is_address)
        return false;
    *pattern = made;
    return true;
}

static bool is_below(const struct destination *destination, const char *domain)
{
    size_t size = strlen(destination->host), domain_size = strlen(domain);
    if (destination->is_address || size <= domain_size)
        return false;
    const char *end = destination->host + size - domain_size;
    return end[-1] == '.' && strcmp(end, domain) == 0;
}

static bool has_host(const struct host_pattern *pattern, const struct destination *destination)
{
    return pattern->subdomains ? is_below(destination, pattern->base.host)
                               : strcmp(destination->host, pattern->base.host) == 0;
}

bool host_pattern_matches(const struct host_pattern *pattern, const struct destination *destination)
{
    return has_host(pattern, destination) &&
           (pattern->base.port == ANY_PORT || pattern->base.port == destination->port);
}

bool host_pattern_admits(const struct host_pattern *outer, const struct host_pattern *inner)
{
    if (outer->base.port != ANY_PORT && inner->base.port != ANY_PORT && outer->base.port != inner->base.port)
        return false;
    if (!inner->subdomains)
        return has_host(outer, &inner->base);
    return outer->subdomains &&
           (has_host(outer, &inner->base) || strcmp(outer->base.host, inner->base.host) == 0);
}
