/* A blob store in a folder, which any number of workers may share without locks. */
#pragma once

#include "worker/services/blobs/store/blob_store.h"

/* The folder is made by the first put. */
struct blob_store *folder_store_new(const char *path, int64_t ttl_ms);

/* Makes the folder now, and fails unless it can be written. */
int folder_store_check(const char *path, struct error *error);
