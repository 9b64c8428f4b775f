/* The S3 bucket, its URL and its region. They come from the settings, or else from the AWS_* variables. */
#pragma once

#include "common/config/settings.h"

#define S3_SCHEME "s3://"

struct s3_address {
    char *bucket_url; /* no slash ends it */
    char *prefix;     /* of every key: empty, or ending in a slash */
    const char *region;
};

/* The address borrows from the settings and the environment. */
int s3_address_parse(const struct settings *settings, struct s3_address *address, struct error *error);
void s3_address_release(struct s3_address *address);
