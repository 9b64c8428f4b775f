/* A store in an S3 bucket. */
#pragma once

#include "worker/services/blobs/store/blob_store.h"
#include "worker/services/blobs/store/s3_address.h"

/* It does not call the server: a worker serves other jobs while that is down. */
int s3_store_open(const struct settings *settings, struct store **store, struct error *error);
