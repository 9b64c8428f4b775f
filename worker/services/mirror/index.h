/* The package indexes behind the mirror. These hold the operator's logins, so no sandbox is shown them. */
#pragma once

#include "common/base/buffer.h"
#include "worker/services/network/rules.h"

struct package_index {
    const struct index_format *format;
    char *name; /* how the mirror's paths choose it: a number for pip, a scope or "" for npm */
    char *url;  /* ends with a slash, and has no login or query */
    struct destination host;
    struct destination files_host; /* zeroed, or a second host that needs no --fetch-host */
    char *authorization;           /* NULL, or that header's value, for `host` alone */
    struct buffer certificates;    /* PEM; empty for the system's */
    bool is_unverified;            /* no host's certificate is checked */
    struct host_list unverified_hosts;
};

struct index_list {
    struct package_index *items;
    size_t count;
};

/*
 * Adds the index at an http(s) URL, whose user and password become its login if `keeps_login` is set. Returns
 * NULL, or the index, which is valid until the next one is added. The error never quotes the URL.
 */
struct package_index *index_list_add(struct index_list *list, const struct index_format *format,
                                     const char *name, const char *url, bool keeps_login,
                                     struct error *error);

const struct package_index *index_list_find(const struct index_list *list, const struct index_format *format,
                                            struct slice name);

/* Keeps only the first `count`. */
void index_list_shorten(struct index_list *list, size_t count);

void index_list_release(struct index_list *list);

/* Whether a URL has the index's own scheme, host and port. */
bool index_owns_url(const struct package_index *index, const char *url);

bool index_verifies_host(const struct package_index *index, const struct destination *destination);

/* Whether the operator chose this host by choosing the index, so that the rules for URLs do not apply. */
bool index_includes_host(const struct package_index *index, const struct destination *destination);
