/* libcurl's transfers: helpers for any transfer, and the multi interface on the event loop. */
#pragma once

#include "common/base/cleanup.h"

#include <curl/curl.h>
#include <event2/event.h>

DEFINE_CLEANUP(CURL *, curl_easy_cleanup)
DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)

/* These describe the response once its body has begun. An absent header is NULL. */
long transfer_status(CURL *transfer);
const char *transfer_header(CURL *transfer, const char *name);

/* Takes `line`. */
void transfer_list_add(struct curl_slist **list, char *line);

struct transfers;

/* Runs from the loop, and must not destroy the set. `owner` is the transfer's CURLOPT_PRIVATE. */
typedef void transfer_done_fn(void *owner, CURLcode result);

struct transfers *transfers_new(struct event_base *base, transfer_done_fn *done);

/* Every transfer has been removed by now. */
void transfers_destroy(struct transfers *transfers);

void transfers_add(struct transfers *transfers, CURL *transfer);

/* Also frees the transfer. */
void transfers_remove(struct transfers *transfers, CURL *transfer);
