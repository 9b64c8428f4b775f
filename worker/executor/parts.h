/* The state that operations keep on a task or a session. The executor releases it, and never looks inside. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

/* A module has one static kind for each type of state that it keeps. The kind's address is the key. */
struct part_kind {
    size_t size;
    void (*release)(void *part); /* frees what the part holds, but not the part; may be NULL */
};

/* Zeroed is empty. */
SLIST_HEAD(parts, part);

/* The part is zeroed when it is first asked for. */
void *parts_get(struct parts *parts, const struct part_kind *kind);

/* Returns NULL if the part was never asked for. */
void *parts_find(const struct parts *parts, const struct part_kind *kind);

/* Releases the newest part first. */
void parts_release(struct parts *parts);
