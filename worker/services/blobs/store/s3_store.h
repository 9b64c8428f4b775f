/* A blob store in an S3 bucket. */
#pragma once

#include "worker/services/blobs/store/blob_store.h"
#include "worker/services/blobs/store/s3_address.h"

/* This does not contact the server, so a worker can run other jobs while that is down. */
int s3_store_open(const struct settings *settings, struct blob_store **store, struct error *error);
