#include "worker/services/network/rules.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"

#define PATTERN_FORMS "HOST, *.HOST or an IP address, each with or without :PORT"

void host_list_add(struct host_list *list, const struct host_pattern *pattern)
{
    list->items = alloc_checked(reallocarray(list->items, list->count + 1, sizeof *list->items));
    list->items[list->count++] = *pattern;
}

bool host_list_matches(const struct host_list *list, const struct destination *destination)
{
    for (size_t i = 0; i < list->count; i++)
        if (host_pattern_matches(&list->items[i], destination))
            return true;
    return false;
}

void host_list_release(struct host_list *list)
{
    free(list->items);
    *list = (struct host_list){0};
}

bool grant_parse(const json_t *wanted, struct grant *grant, struct problem *problem)
{
    const json_t *allowed = json_member(wanted, "allow");
    struct grant made = {.kind = allowed ? GRANT_LISTED : GRANT_NONE};
    if (slice_is(json_slice(wanted), "full"))
        made.kind = GRANT_FULL;
    for (size_t i = 0; i < json_array_size(allowed); i++) {
        struct slice text = json_slice(json_array_get(allowed, i));
        struct host_pattern pattern;
        if (!host_pattern_parse(text, &pattern)) {
            char field[64];
            snprintf(field, sizeof field, "sandbox.network.allow.%zu", i);
            grant_release(&made);
            return problem_set(problem, PROBLEM_INVALID_JOB, field, "%s must be " PATTERN_FORMS, field);
        }
        host_list_add(&made.hosts, &pattern);
    }
    *grant = made;
    return true;
}

void grant_release(struct grant *grant)
{
    host_list_release(&grant->hosts);
    grant->kind = GRANT_NONE;
}

/* Parses RANGE, RANGE:PORT or [RANGE]:PORT. Text that is a valid IPv6 address as a whole has no port. */
static bool parse_private_range(const char *given, struct private_range *parsed)
{
    parsed->port = ANY_PORT;
    if (address_range_parse(given, &parsed->range))
        return true;
    AUTO_FREE char *text = alloc_string(given);
    char *colon = strrchr(text, ':');
    if (!colon || !port_parse(slice_of(colon + 1), &parsed->port))
        return false;
    bool bracketed = text[0] == '[' && colon[-1] == ']';
    *(bracketed ? colon - 1 : colon) = '\0';
    return address_range_parse(text + bracketed, &parsed->range);
}

int rules_parse_lists(const char *flag_stem, const struct setting_list *hosts,
                      const struct setting_list *ranges, struct network_rules *rules, struct error *error)
{
    CLEANUP(rules_release) struct network_rules made = {.private_count = ranges->count};
    for (size_t i = 0; i < hosts->count; i++) {
        struct host_pattern pattern;
        if (!host_pattern_parse(slice_of(hosts->items[i]), &pattern))
            return error_set(error, EINVAL, "--%s-host: '%s' is not " PATTERN_FORMS, flag_stem,
                             hosts->items[i]);
        host_list_add(&made.hosts, &pattern);
    }
    made.private_ranges = alloc_zeroed(ranges->count + 1, sizeof *made.private_ranges);
    for (size_t i = 0; i < ranges->count; i++)
        if (!parse_private_range(ranges->items[i], &made.private_ranges[i]))
            return error_set(error, EINVAL, "--%s-private: '%s' is not ADDRESS[/BITS][:PORT]", flag_stem,
                             ranges->items[i]);
    *rules = TAKE_AND_LEAVE(made, (struct network_rules){0});
    return 0;
}

int rules_parse(const struct settings *settings, struct network_rules *rules, struct error *error)
{
    if (rules_parse_lists("network", &settings->network_host, &settings->network_private, rules, error) < 0)
        return -error->number;
    rules->most = settings->network;
    return 0;
}

void rules_release(struct network_rules *rules)
{
    host_list_release(&rules->hosts);
    free(rules->private_ranges);
    *rules = (struct network_rules){0};
}

static bool admits(const struct host_list *allowed, const struct host_pattern *wanted)
{
    for (size_t i = 0; i < allowed->count; i++)
        if (host_pattern_admits(&allowed->items[i], wanted))
            return true;
    return allowed->count == 0;
}

bool rules_permit(const struct network_rules *rules, const struct grant *grant, struct problem *problem)
{
    if (grant->kind != GRANT_NONE && rules->most == NETWORK_NONE)
        return problem_set(problem, PROBLEM_NOT_ALLOWED, "sandbox.network",
                           "the operator gives sandboxes no network (--network)");
    if (grant->kind == GRANT_FULL && rules->most != NETWORK_FULL)
        return problem_set(problem, PROBLEM_NOT_ALLOWED, "sandbox.network",
                           "the operator allows a list of hosts, but not \"full\" (--network)");
    for (size_t i = 0; i < grant->hosts.count; i++) {
        const struct host_pattern *wanted = &grant->hosts.items[i];
        if (admits(&rules->hosts, wanted))
            continue;
        char field[64];
        snprintf(field, sizeof field, "sandbox.network.allow.%zu", i);
        return problem_set(problem, PROBLEM_NOT_ALLOWED, field,
                           "the operator does not allow %s%s%s (--network-host)",
                           wanted->subdomains ? "*." : "", wanted->base.host,
                           wanted->base.port == ANY_PORT ? "" : " on that port");
    }
    return true;
}

void protected_addresses_add(struct protected_addresses *protected, const struct protected_address *entry)
{
    const struct protected_address real = {address_unwrap(&entry->address), entry->server_port};
    struct protected_address *items = protected->items;
    for (size_t i = 0; i < protected->count; i++)
        if (address_equal(&items[i].address, &real.address) && items[i].server_port == real.server_port)
            return;
    if (protected->count == MAX_PROTECTED)
        memmove(items, items + 1, --protected->count * sizeof *items);
    items[protected->count++] = real;
}

const char *rules_refuse_host(const struct network_rules *rules, const struct grant *grant,
                              const struct destination *destination)
{
    if (grant->kind == GRANT_MIRROR)
        return "is not the package mirror, and an install reaches nothing else";
    if (grant->kind != GRANT_FULL && !host_list_matches(&grant->hosts, destination))
        return "is not in the sandbox's allow list";
    if (rules->hosts.count > 0 && !host_list_matches(&rules->hosts, destination))
        return "is not among the hosts that the operator allows";
    return NULL;
}

static bool is_listed(const struct network_rules *rules, const struct address *address, uint16_t port,
                      bool must_name_port)
{
    for (size_t i = 0; i < rules->private_count; i++) {
        const struct private_range *listed = &rules->private_ranges[i];
        if (address_range_holds(&listed->range, address) &&
            (listed->port == port || (listed->port == ANY_PORT && !must_name_port)))
            return true;
    }
    return false;
}

const char *rules_refuse_address(const struct network_rules *rules,
                                 const struct protected_addresses *protected, const struct address *address,
                                 uint16_t port)
{
    const struct address real = address_unwrap(address);
    const char *kind = address_special_kind(&real);
    bool is_servers_port = false;
    for (size_t i = 0; i < protected->count; i++) {
        const struct protected_address *entry = &protected->items[i];
        is_servers_port |= entry->server_port == port;
        if (!kind && address_equal(&entry->address, &real))
            kind = entry->server_port == ANY_PORT ? "an address of the worker's own"
                                                  : "the address of one of the cluster's own servers";
    }
    /* Allowing a private network must not also allow Redis, at any of the addresses that it may listen on. */
    if (!kind || is_listed(rules, &real, port, is_servers_port))
        return NULL;
    return is_listed(rules, &real, port, false) ? "a port that the cluster's own servers use" : kind;
}
