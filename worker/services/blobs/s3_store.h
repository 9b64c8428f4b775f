/* A store in an S3 bucket. */
#pragma once

#include "worker/services/blobs/s3_address.h"
#include "worker/services/blobs/store.h"

/* It does not call the server: a worker serves other jobs while that is down. */
int s3_store_open(const struct settings *settings, struct store **store, struct error *error);
