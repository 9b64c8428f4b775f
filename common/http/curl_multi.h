/* libcurl's multi interface, on the event loop. */
#pragma once

#include <curl/curl.h>
#include <event2/event.h>

struct transfers;

/* `owner` is the transfer's CURLOPT_PRIVATE. It runs from the loop, and must not destroy the set. */
typedef void transfer_done_fn(void *owner, CURLcode result);

struct transfers *transfers_new(struct event_base *base, transfer_done_fn *done);

/* Every transfer has been removed by now. */
void transfers_destroy(struct transfers *transfers);

void transfers_add(struct transfers *transfers, CURL *transfer);

/* Also frees it. */
void transfers_remove(struct transfers *transfers, CURL *transfer);
