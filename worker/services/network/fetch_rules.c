#include "worker/services/network/fetch_rules.h"

#include "common/alloc/alloc.h"
#include "common/http/head.h"

int fetch_rules_parse(const struct settings *settings, struct network_rules *rules, struct error *error)
{
    if (rules_parse_lists("fetch", &settings->fetch_host, &settings->fetch_private, rules, error) < 0)
        return -error->number;
    rules->private_ranges = alloc_checked(reallocarray(
        rules->private_ranges, rules->private_count + rules->hosts.count + 1, sizeof *rules->private_ranges));
    for (size_t i = 0; i < rules->hosts.count; i++) {
        const struct destination *host = &rules->hosts.items[i].base;
        struct private_range opened = {.port = host->port};
        if (host->is_address && address_range_parse(host->host, &opened.range))
            rules->private_ranges[rules->private_count++] = opened;
    }
    return 0;
}

bool fetch_rules_read_url(const char *url, struct destination *destination, struct problem *problem)
{
    if (!http_starts_with(slice_of(url), "http://") && !http_starts_with(slice_of(url), "https://"))
        return problem_set(problem, PROBLEM_NOT_ALLOWED, NULL, "only http:// and https:// URLs are fetched");
    if (strlen(url) > MAX_URL_BYTES)
        return problem_set(problem, PROBLEM_INVALID_JOB, NULL, "a URL has at most %d bytes", MAX_URL_BYTES);
    if (!destination_of_url(url, destination) || destination->port == ANY_PORT)
        return problem_set(problem, PROBLEM_INVALID_JOB, NULL, "it is not a well-formed URL");
    return true;
}

bool fetch_rules_permit(const struct network_rules *rules, const char *url, struct destination *destination,
                        struct problem *problem)
{
    if (!fetch_rules_read_url(url, destination, problem))
        return false;
    if (host_list_matches(&rules->hosts, destination))
        return true;
    char text[DESTINATION_TEXT_SIZE];
    destination_format(destination, text);
    return problem_set(problem, PROBLEM_NOT_ALLOWED, NULL,
                       "the operator does not allow downloads from %s (--fetch-host)", text);
}

char *fetch_rules_addresses(const struct network_rules *rules, const struct resolver *resolver,
                            const struct destination *destination, struct lookup_result *result,
                            struct problem *problem)
{
    const char *refused = rules ? resolver_drop_refused(resolver, rules, destination->port, result) : NULL;
    char host[DESTINATION_TEXT_SIZE];
    destination_format(destination, host);
    if (result->count == 0 && refused)
        problem_set(problem, PROBLEM_NOT_ALLOWED, NULL,
                    "%s leads to %s, which the operator has not opened (--fetch-private)", host, refused);
    else if (result->count == 0)
        problem_set(problem, PROBLEM_FETCH_FAILED, NULL, "%s cannot be looked up: %s", destination->host,
                    result->failure ?: "it has no IP address");

    struct buffer list = {0};
    for (size_t i = 0; i < result->count; i++) {
        char text[INET6_ADDRSTRLEN];
        address_format(&result->addresses[i], text);
        buffer_printf(&list, strchr(text, ':') ? "%s[%s]" : "%s%s", i > 0 ? "," : "", text);
    }
    alloc_require(!list.failed);
    return list.data;
}
