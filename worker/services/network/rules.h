/* The rules for which hosts and addresses may be reached. They decide from their arguments alone. */
#pragma once

#include "common/config/settings.h"
#include "common/protocol/problem.h"
#include "worker/services/network/address.h"
#include "worker/services/network/destination.h"

struct host_list {
    struct host_pattern *items;
    size_t count;
};

void host_list_add(struct host_list *list, const struct host_pattern *pattern);
bool host_list_matches(const struct host_list *list, const struct destination *destination);
void host_list_release(struct host_list *list);

enum grant_kind {
    GRANT_NONE,
    GRANT_LISTED,
    GRANT_FULL,
    GRANT_MIRROR, /* no host at all */
};

/* What one program may reach. Zeroed is nothing. */
struct grant {
    enum grant_kind kind;
    struct host_list hosts;
    struct local_server *mirror; /* NULL, or the package mirror; borrowed */
};

/* From a job's `sandbox.network`, or NULL. False, with `invalid_job`, for an entry that is no pattern. */
bool grant_parse(const json_t *wanted, struct grant *grant, struct problem *problem);
void grant_release(struct grant *grant);

struct private_range {
    struct address_range range;
    uint16_t port; /* or ANY_PORT */
};

/* The operator's policy. */
struct network_rules {
    enum network_policy most; /* that a job may ask for */
    struct host_list hosts;   /* an empty list allows any host */
    struct private_range *private_ranges;
    size_t private_count;
};

/* From the flags --STEM-host and --STEM-private. */
int rules_parse_lists(const char *flag_stem, const struct setting_list *hosts,
                      const struct setting_list *ranges, struct network_rules *rules, struct error *error);

/* Parses the rules for sandboxes. */
int rules_parse(const struct settings *settings, struct network_rules *rules, struct error *error);
void rules_release(struct network_rules *rules);

/* False, with `not_allowed`, if the job asks for more than the operator gives. */
bool rules_permit(const struct network_rules *rules, const struct grant *grant, struct problem *problem);

enum {
    MAX_PROTECTED = 1024,
};

struct protected_address {
    struct address address;
    uint16_t server_port; /* ANY_PORT for an address of the worker's own */
};

/* The addresses of the worker and of the cluster's servers, which are not for sandboxes even if public. */
struct protected_addresses {
    size_t count;
    struct protected_address items[MAX_PROTECTED];
};

/* When the list is full, the oldest address is dropped. */
void protected_addresses_add(struct protected_addresses *protected, const struct protected_address *entry);

/* Checks a host before it is looked up. Returns NULL, or the words that follow the host in a refusal. */
const char *rules_refuse_host(const struct network_rules *rules, const struct grant *grant,
                              const struct destination *destination);

/* Checks one address of a host. Returns NULL, or a phrase such as "a private address" if it is refused. */
const char *rules_refuse_address(const struct network_rules *rules,
                                 const struct protected_addresses *protected, const struct address *address,
                                 uint16_t port);
