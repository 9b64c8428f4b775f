#include "worker/services/blobs/store/s3_address.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"
#include "common/base/name.h"
#include "common/base/slice.h"
#include "common/base/variable.h"

enum {
    MAX_PREFIX_BYTES = 512, /* S3 takes keys of 1024 */
};

static bool is_made_of(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

static char *url_of_bucket(const char *endpoint, const char *region, const char *bucket)
{
    if (endpoint) {
        size_t size = strlen(endpoint);
        return alloc_printf("%.*s/%s", (int)(size - (endpoint[size - 1] == '/')), endpoint, bucket);
    }
    /* Amazon's certificates do not cover a name with more dots. */
    return strchr(bucket, '.') ? alloc_printf("https://s3.%s.amazonaws.com/%s", region, bucket)
                               : alloc_printf("https://%s.s3.%s.amazonaws.com", bucket, region);
}

/* Versions of libcurl differ in how they sign a path that needs escaping, so none may. */
static int parse_prefix(const char *path, char **prefix, struct error *error)
{
    size_t size = strlen(path);
    AUTO_FREE char *slashed = alloc_printf("%s%s", path, size > 0 && path[size - 1] == '/' ? "" : "/");
    if (size > MAX_PREFIX_BYTES || !is_made_of(slashed, ALPHANUMERIC "._-/") || strstr(slashed, "//") ||
        strstr(slashed, "/."))
        return error_set(error, EINVAL,
                         "the prefix must be at most %d letters, digits, '.', '_', '-' and '/', with no part "
                         "that is empty or starts with '.'",
                         MAX_PREFIX_BYTES);
    *prefix = alloc_string(slashed + 1);
    return 0;
}

int s3_address_parse(const struct settings *settings, struct s3_address *address, struct error *error)
{
    const char *rest = settings->blobs + strlen(S3_SCHEME);
    size_t bucket_size = strcspn(rest, "/");
    AUTO_FREE char *bucket = alloc_copy(rest, bucket_size);
    if (bucket_size == 0 || bucket[0] == '.' || !is_made_of(bucket, ALPHANUMERIC "._-"))
        return error_set(error, EINVAL, "'%s' is not the name of a bucket", bucket);

    const char *endpoint =
        settings->s3_endpoint ?: variable_value("AWS_ENDPOINT_URL_S3") ?: variable_value("AWS_ENDPOINT_URL");
    if (endpoint && ((!text_starts_with(endpoint, "http://") && !text_starts_with(endpoint, "https://")) ||
                     strpbrk(endpoint, "@?# ")))
        return error_set(error, EINVAL, "--s3-endpoint must be http://HOST[:PORT] or https://HOST[:PORT]");

    struct s3_address made = {
        .region = settings->s3_region ?: variable_value("AWS_REGION") ?: variable_value("AWS_DEFAULT_REGION") ?: "us-east-1",
    };
    if (!is_made_of(made.region, ALPHANUMERIC "_-"))
        return error_set(error, EINVAL, "'%s' is not the name of a region", made.region);
    if (parse_prefix(rest + bucket_size, &made.prefix, error) < 0)
        return -error->number;
    made.bucket_url = url_of_bucket(endpoint, made.region, bucket);
    *address = made;
    return 0;
}

void s3_address_release(struct s3_address *address)
{
    free(address->bucket_url);
    free(address->prefix);
    *address = (struct s3_address){0};
}
