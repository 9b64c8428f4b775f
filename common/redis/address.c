#include "common/redis/address.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <event2/http.h>
#include <string.h>

enum {
    DEFAULT_PORT = 6379,
    MAX_DATABASE = 1000000,
};

DEFINE_CLEANUP(struct evhttp_uri *, evhttp_uri_free)

void redis_address_release(struct redis_address *address)
{
    free(address->host);
    free(address->user);
    free(address->password);
    free(address->label);
    redis_tls_destroy(address->tls);
    *address = (struct redis_address){0};
}

static char *decode(const char *text, size_t size)
{
    AUTO_FREE char *encoded = alloc_copy(text, size);
    return size > 0 ? alloc_checked(evhttp_uridecode(encoded, 0, NULL)) : NULL;
}

/* With no colon it is a password, as redis-cli reads it. */
static void read_credentials(const char *userinfo, struct redis_address *address)
{
    const char *colon = strchr(userinfo, ':');
    const char *password = colon ? colon + 1 : userinfo;
    address->user = colon ? decode(userinfo, (size_t)(colon - userinfo)) : NULL;
    address->password = decode(password, strlen(password));
}

int redis_address_parse(const char *url, struct redis_address *address, struct error *error)
{
    CLEANUP(evhttp_uri_free_at) struct evhttp_uri *uri = evhttp_uri_parse(url);
    const char *scheme = uri ? evhttp_uri_get_scheme(uri) : NULL,
               *host = uri ? evhttp_uri_get_host(uri) : NULL;
    bool is_secure = scheme && strcasecmp(scheme, "rediss") == 0;
    if (!scheme || (!is_secure && strcasecmp(scheme, "redis") != 0) || !host || !*host ||
        evhttp_uri_get_query(uri))
        return error_set(error, EINVAL,
                         "--redis must be redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]");

    const char *path = evhttp_uri_get_path(uri);
    char *end;
    long database = strtol(path + (*path == '/'), &end, 10);
    if (*end != '\0' || database < 0 || database > MAX_DATABASE)
        return error_set(error, EINVAL, "--redis: what follows the port must be a database's number");

    int port = evhttp_uri_get_port(uri) >= 0 ? evhttp_uri_get_port(uri) : DEFAULT_PORT;
    *address = (struct redis_address){
        .host = *host == '[' ? alloc_copy(host + 1, strlen(host) - 2) : alloc_string(host),
        .port = port,
        .is_secure = is_secure,
        .database = (int)database,
        .label = alloc_printf("%s:%d", host, port),
    };
    if (evhttp_uri_get_userinfo(uri))
        read_credentials(evhttp_uri_get_userinfo(uri), address);
    return 0;
}

int redis_address_of(const struct settings *settings, struct redis_address *address, struct error *error)
{
    CLEANUP(redis_address_release) struct redis_address made = {0};
    if (redis_address_parse(settings->redis, &made, error) < 0)
        return -error->number;
    if (settings->redis_password) {
        /* What stands alone before the host can now only be a user. */
        if (!made.user)
            made.user = TAKE_PTR(made.password);
        free(made.password);
        made.password = alloc_string(settings->redis_password);
    }
    if (!made.is_secure && (settings->redis_ca || settings->redis_cert))
        return error_set(error, EINVAL, "redis-ca and redis-cert need a rediss:// URL");
    if (made.is_secure && redis_tls_new(settings, made.host, &made.tls, error) < 0)
        return -error->number;
    *address = TAKE_AND_LEAVE(made, (struct redis_address){0});
    return 0;
}
