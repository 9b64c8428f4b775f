#include "worker/runtime/engine/api/registry.h"

#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/base/name.h"
#include "common/base/text_file.h"

#include <ctype.h>

#define DOCKER_HUB "docker.io"

enum {
    MAX_NAME_SIZE = 512,
    MAX_CONFIG_BYTES = 1 << 20,
};

bool registry_is_image_name(const char *name)
{
    size_t size = strspn(name, ALPHANUMERIC "._-/:@");
    return !name[size] && size <= MAX_NAME_SIZE && isalnum((unsigned char)name[0]) && !strstr(name, "/.") &&
           !strstr(name, "//") && name[size - 1] != '/';
}

bool registry_is_pinned(const char *image)
{
    const char *slash = strrchr(image, '/');
    return strpbrk(slash ? slash : image, ":@") != NULL;
}

/* `text` is an image's name, or a key of config.json, which may be a URL. */
static struct slice host_of(const char *text)
{
    const char *scheme_end = strstr(text, "://");
    const char *start = scheme_end ? scheme_end + strlen("://") : text;
    struct slice host = {start, strcspn(start, "/")};
    bool is_hub = slice_is(host, "index." DOCKER_HUB) || slice_is(host, "registry-1." DOCKER_HUB);
    return is_hub ? slice_of(DOCKER_HUB) : host;
}

static struct slice registry_of(const char *image)
{
    struct slice first = host_of(image);
    bool is_host = strcspn(first.data, ".:") < first.size || slice_is(first, "localhost");
    return is_host && strchr(image, '/') ? first : slice_of(DOCKER_HUB);
}

static json_t *credentials_of(const json_t *entry, const char *server)
{
    json_t *credentials = alloc_checked(json_pack(
        "{ss sO* sO* sO*}", "serveraddress", server, "username", json_member(entry, "username"), "password",
        json_member(entry, "password"), "identitytoken", json_member(entry, "identitytoken")));
    AUTO_BUFFER struct buffer pair = {0};
    struct slice encoded = json_slice(json_member(entry, "auth"));
    const char *colon =
        encoded.size && base64_decode(&pair, encoded) && pair.size ? strchr(pair.data, ':') : NULL;
    if (colon) {
        json_object_set_new(credentials, "username", json_stringn(pair.data, (size_t)(colon - pair.data)));
        json_object_set_new(credentials, "password", json_string(colon + 1));
    }
    return credentials;
}

static char *format_header(const json_t *credentials)
{
    AUTO_BUFFER struct buffer text = {0}, encoded = {0};
    json_text_append(&text, credentials);
    base64_encode(&encoded, buffer_slice(&text));
    alloc_require(!text.failed && !encoded.failed);
    /* Engines want the URL-safe alphabet. */
    for (char *at = encoded.data; (at = strpbrk(at, "+/"));)
        *at = *at == '+' ? '-' : '_';
    return alloc_printf("X-Registry-Auth: %s", encoded.data);
}

char *registry_auth_header(const json_t *config, const char *image)
{
    const char *server;
    const json_t *entry;
    json_object_foreach (json_member(config, "auths"), server, entry) {
        if (json_object_size(entry) > 0 && slice_equal(host_of(server), registry_of(image))) {
            AUTO_JSON json_t *credentials = credentials_of(entry, server);
            return format_header(credentials);
        }
    }
    return NULL;
}

int registry_read_config(const char *path, json_t **config, struct error *error)
{
    const char *folder = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
    AUTO_FREE char *usual = folder ? alloc_printf("%s/config.json", folder)
                                   : alloc_printf("%s/.docker/config.json", home ? home : "");
    *config = NULL;
    if (!path && access(usual, R_OK) < 0)
        return 0;
    AUTO_BUFFER struct buffer text = {0};
    if (text_file_read(&text, path ? path : usual, MAX_CONFIG_BYTES, error) < 0)
        return error_wrap(error, "cannot read the registry credentials");
    /* The parser's own message would quote the file. */
    *config = json_text_parse(buffer_slice(&text), error);
    return *config ? 0
                   : error_set(error, EINVAL, "the registry credentials in %s are not JSON", path ?: usual);
}
