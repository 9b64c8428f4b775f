/* Connections that trust the same certificates. libcurl keeps idle ones, and parses the certificates once. */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"
#include "common/http/curl_multi.h"

struct pool;

/* With no `certificates`, libcurl's own apply. NULL on failure. */
struct pool *pool_new(struct event_base *base, struct slice certificates, transfer_done_fn *done,
                      struct error *error);

/* Every transfer has been removed by now. Accepts NULL. */
void pool_destroy(struct pool *pool);

void pool_add(struct pool *pool, CURL *transfer);

/* Also frees it. */
void pool_remove(struct pool *pool, CURL *transfer);
