/* Who may reach what. Every decision of the proxy is made here, from its arguments alone. */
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
struct rules {
    enum network_policy most;
    struct host_list hosts; /* any, if it is empty */
    struct private_range *private_ranges;
    size_t private_count;
};

/* From the flags --STEM-host and --STEM-private. */
int rules_parse_lists(const char *flag_stem, const struct setting_list *hosts,
                      const struct setting_list *ranges, struct rules *rules, struct error *error);

/* Those for sandboxes. */
int rules_parse(const struct settings *settings, struct rules *rules, struct error *error);
void rules_release(struct rules *rules);

/* False, with `not_allowed`, if the job asks for more than the operator gives. */
bool rules_permit(const struct rules *rules, const struct grant *grant, struct problem *problem);

enum {
    MAX_LANDMARKS = 1024,
};

struct landmark {
    struct address address;
    uint16_t server_port; /* ANY_PORT for an address of the worker's own */
};

/* The addresses of the worker and of the cluster's servers, which are not for sandboxes even if public. */
struct landmarks {
    size_t count;
    struct landmark items[MAX_LANDMARKS];
};

/* Once it is full, the oldest makes room. */
void landmarks_add(struct landmarks *landmarks, const struct landmark *landmark);

/* Before the name is looked up. NULL if it may be reached, or what follows the host in a refusal. */
const char *rules_refuse_host(const struct rules *rules, const struct grant *grant,
                              const struct destination *destination);

/* For each address that it has. NULL if it may be reached, or what it is, such as "a private address". */
const char *rules_refuse_address(const struct rules *rules, const struct landmarks *landmarks,
                                 const struct address *address, uint16_t port);
