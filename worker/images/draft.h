/* Changing the store (see store.h). Any number of imports and workers may use it at once. */
#pragma once

#include "worker/images/store.h"

/* A tree that has no name yet. Start from DRAFT_EMPTY. */
struct draft {
    const char *store;
    char *path;
    int fd;
};

#define DRAFT_EMPTY ((struct draft){.fd = -1})

int draft_begin(struct draft *draft, const char *store, struct error *error);

/* Gives it the name that `link` stands for, in place of any other tree. */
int draft_publish(struct draft *draft, const char *link, const json_t *record, struct error *error);

/* Then removes every tree that has neither a name nor a user, this one too unless it was published. */
void draft_end(struct draft *draft);

int store_remove(const char *store, const char *name, struct error *error);
