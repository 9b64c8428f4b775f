#include "common/redis/cluster_nodes.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

/* An IPv6 address has no brackets here, so the port follows the last colon. */
static bool read_endpoint(const char *text, const char *default_host, struct redis_endpoint *endpoint)
{
    const char *colon = strrchr(text, ':');
    if (!colon)
        return false;
    struct slice host = colon == text ? slice_of(default_host) : (struct slice){text, (size_t)(colon - text)};
    return !slice_is(host, "?") && redis_endpoint_set(endpoint, host, strtol(colon + 1, NULL, 10));
}

/* A line is "ID IP:PORT@BUS_PORT[,NAME[,KEY=VALUE...]] FLAG,... ...". */
static bool read_node(char *line, struct cluster_node *node)
{
    strsep(&line, " ");
    char *addresses = strsep(&line, " "), *flags = strsep(&line, " ");
    if (!flags)
        return false;
    char *ports = strsep(&addresses, ","), *name = strsep(&addresses, ",");
    *node = (struct cluster_node){0};
    if (!read_endpoint(strsep(&ports, "@"), NULL, &node->by_ip))
        return false;
    if (!redis_endpoint_set(&node->by_name, slice_of(name), node->by_ip.port))
        node->by_name = node->by_ip;
    for (const char *flag; (flag = strsep(&flags, ","));) {
        node->is_myself |= strcmp(flag, "myself") == 0;
        node->is_master |= strcmp(flag, "master") == 0;
        node->is_failing |= text_starts_with(flag, "fail") || strcmp(flag, "noaddr") == 0;
    }
    return true;
}

bool cluster_node_next(const char **text, struct cluster_node *node)
{
    while (**text) {
        size_t size = strcspn(*text, "\n");
        AUTO_FREE char *line = alloc_copy(*text, size);
        *text += size + ((*text)[size] == '\n');
        if (read_node(line, node))
            return true;
    }
    return false;
}

bool cluster_redirect_parse(const char *error, const struct redis_endpoint *asked,
                            struct redis_endpoint *target)
{
    return text_starts_with(error, "MOVED ") && read_endpoint(strrchr(error, ' ') + 1, asked->host, target);
}
