/* Signed requests to one bucket, from any thread. Each blocks. */
#pragma once

#include "worker/services/blobs/s3_address.h"
#include "worker/services/blobs/stream.h"

struct s3_client;

/* What the headers say of an object. */
struct s3_object {
    int64_t size;
    int64_t age_ms; /* by the server's clock, in whole seconds */
};

struct s3_request {
    const char *method;
    const char *key;   /* beneath the prefix; NULL for the bucket itself */
    const char *query; /* or NULL. It is signed as it is: sort it by name, and escape it */
    const struct payload *payload;
    const struct range *range; /* not empty */
    struct sink sink;          /* for the body of a success; `object` is set by then */
    struct s3_object object;
    const atomic_bool *stop;
};

int s3_client_open(const struct settings *settings, struct s3_client **client, struct error *error);
void s3_client_close(struct s3_client *client);

const char *s3_client_prefix(const struct s3_client *client);

/* -ENOENT for no such key, -ERANGE for a range past the end, and -ENOSPC for a full store. */
int s3_perform(struct s3_client *client, struct s3_request *request, struct error *error);
