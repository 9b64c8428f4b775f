#include "common/redis/address.h"

#include "common/alloc/alloc.h"
#include "common/base/buffer.h"
#include "common/redis/tls.h"

#include <arpa/inet.h>
#include <event2/http.h>

enum {
    MAX_DATABASE = 1000000,
};

DEFINE_CLEANUP(struct evhttp_uri *, evhttp_uri_free)

static const struct url_form {
    const char *scheme_end, *usage;
    int default_port;
} url_forms[] = {
    [REDIS_SINGLE] = {"://", "redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]", REDIS_PORT},
    [REDIS_SENTINEL] = {"+sentinel://",
                        "redis[s]+sentinel://[[USER]:PASSWORD@]HOST[:PORT],.../MASTER[/DATABASE]",
                        SENTINEL_PORT},
    [REDIS_CLUSTER] = {"+cluster://", "redis[s]+cluster://[[USER]:PASSWORD@]HOST[:PORT],...", REDIS_PORT},
};

/* Whether the text is one word, with no space or control character. */
static bool is_word(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)text.data[i] <= ' ')
            return false;
    return text.size > 0;
}

bool redis_endpoint_set(struct redis_endpoint *endpoint, struct slice host, int64_t port)
{
    if (host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = (struct slice){host.data + 1, host.size - 2};
    if (!is_word(host) || host.size >= REDIS_HOST_SIZE || port < 1 || port > UINT16_MAX)
        return false;
    struct redis_endpoint made = {.port = (int)port};
    memcpy(made.host, host.data, host.size);
    snprintf(made.label, sizeof made.label, strchr(made.host, ':') ? "[%s]:%hu" : "%s:%hu", made.host,
             (uint16_t)port);
    *endpoint = made;
    return true;
}

bool redis_endpoint_equal(const struct redis_endpoint *a, const struct redis_endpoint *b)
{
    return a->port == b->port && strcasecmp(a->host, b->host) == 0;
}

bool redis_endpoint_is_numeric(const struct redis_endpoint *endpoint)
{
    struct in6_addr parsed;
    return inet_pton(strchr(endpoint->host, ':') ? AF_INET6 : AF_INET, endpoint->host, &parsed) == 1;
}

void redis_address_release(struct redis_address *address)
{
    free(address->master_name);
    free(address->login.user);
    free(address->login.password);
    free(address->label);
    free(address->sentinel_login.user);
    free(address->sentinel_login.password);
    redis_tls_destroy(address->tls);
    free(address->prefix);
    *address = (struct redis_address){0};
}

static char *decode(const char *text, size_t size)
{
    AUTO_FREE char *encoded = alloc_copy(text, size);
    return size > 0 ? alloc_checked(evhttp_uridecode(encoded, 0, NULL)) : NULL;
}

/* Credentials without a colon are a password, as redis-cli reads them. */
static void read_credentials(const char *userinfo, struct redis_login *login)
{
    const char *colon = strchr(userinfo, ':');
    const char *password = colon ? colon + 1 : userinfo;
    login->user = colon ? decode(userinfo, (size_t)(colon - userinfo)) : NULL;
    login->password = decode(password, strlen(password));
}

/* Returns what follows the scheme, or NULL. */
static const char *read_scheme(const char *url, struct redis_address *address)
{
    if (strncasecmp(url, "redis", strlen("redis")) != 0)
        return NULL;
    url += strlen("redis");
    address->is_secure = *url == 's' || *url == 'S';
    url += address->is_secure;
    for (size_t i = 0; i < LENGTH_OF(url_forms); i++) {
        size_t size = strlen(url_forms[i].scheme_end);
        if (strncasecmp(url, url_forms[i].scheme_end, size) == 0) {
            address->topology = (enum redis_topology)i;
            return url + size;
        }
    }
    return NULL;
}

static int wrong_form(const struct redis_address *address, struct error *error)
{
    return error_set(error, EINVAL, "--redis must be %s", url_forms[address->topology].usage);
}

static bool add_seed(const char *text, struct redis_address *address)
{
    AUTO_FREE char *url = alloc_printf("//%s", text);
    CLEANUP(evhttp_uri_free_at) struct evhttp_uri *uri = evhttp_uri_parse(url);
    if (!uri || evhttp_uri_get_userinfo(uri))
        return false;
    int port = evhttp_uri_get_port(uri);
    return redis_endpoint_set(&address->seeds[address->seed_count++], slice_of(evhttp_uri_get_host(uri)),
                              port >= 0 ? port : url_forms[address->topology].default_port);
}

static int read_seeds(struct slice list, struct redis_address *address, struct error *error)
{
    AUTO_FREE char *texts = alloc_copy(list.data, list.size);
    if (address->topology == REDIS_SINGLE && strchr(texts, ','))
        return error_set(error, EINVAL,
                         "--redis: a list of servers needs redis+sentinel:// or redis+cluster://");
    AUTO_BUFFER struct buffer label = {0};
    for (char *rest = texts, *text; (text = strsep(&rest, ","));) {
        if (address->seed_count == MAX_SEEDS)
            return error_set(error, EINVAL, "--redis may name at most %d servers", MAX_SEEDS);
        if (!add_seed(text, address))
            return wrong_form(address, error);
        buffer_printf(&label, "%s%s", label.size ? "," : "", address->seeds[address->seed_count - 1].label);
    }
    alloc_require(!label.failed);
    address->label = buffer_take(&label).data;
    return 0;
}

static int read_path(const char *path, struct redis_address *address, struct error *error)
{
    path += *path == '/';
    if (address->topology == REDIS_SENTINEL) {
        size_t size = strcspn(path, "/");
        address->master_name = decode(path, size);
        if (!is_word(slice_of(address->master_name)))
            return error_set(error, EINVAL, "--redis needs the master's name, with no space in it: %s",
                             url_forms[REDIS_SENTINEL].usage);
        path += size + (path[size] == '/');
    }
    char *end;
    long database = strtol(path, &end, 10);
    if (*end != '\0' || database < 0 || database > MAX_DATABASE)
        return error_set(error, EINVAL, "--redis: what follows the %s must be a database's number",
                         address->master_name ? "master's name" : "port");
    if (database != 0 && address->topology == REDIS_CLUSTER)
        return error_set(error, EINVAL, "--redis: a Redis Cluster has only the database 0");
    address->database = (int)database;
    return 0;
}

int redis_address_parse(const char *url, struct redis_address *address, struct error *error)
{
    CLEANUP(redis_address_release) struct redis_address made = {0};
    const char *authority = read_scheme(url, &made);
    if (!authority)
        return error_set(error, EINVAL, "--redis must be %s, %s or %s", url_forms[REDIS_SINGLE].usage,
                         url_forms[REDIS_SENTINEL].usage, url_forms[REDIS_CLUSTER].usage);

    /* A URL has only one host, so libevent parses this one with a placeholder for the list. */
    const char *path = authority + strcspn(authority, "/?#");
    const char *at = memrchr(authority, '@', (size_t)(path - authority)), *hosts = at ? at + 1 : authority;
    AUTO_FREE char *simple = alloc_printf("//%.*shost%s", (int)(hosts - authority), authority, path);
    CLEANUP(evhttp_uri_free_at) struct evhttp_uri *uri = evhttp_uri_parse(simple);

    /* An @ in the path ends a password with a slash in it, whose start must not be shown as a host. */
    if (!uri || evhttp_uri_get_query(uri) || strchr(path, '@'))
        return wrong_form(&made, error);
    if (read_seeds((struct slice){hosts, (size_t)(path - hosts)}, &made, error) < 0 ||
        read_path(evhttp_uri_get_path(uri), &made, error) < 0)
        return -error->number;
    if (evhttp_uri_get_userinfo(uri))
        read_credentials(evhttp_uri_get_userinfo(uri), &made.login);
    *address = TAKE_AND_LEAVE(made, (struct redis_address){0});
    return 0;
}

static int add_logins(const struct settings *settings, struct redis_address *address, struct error *error)
{
    struct redis_login *login = &address->login;
    if (settings->redis_password) {
        /* With a separate password, a lone word before the host can only be a user. */
        if (!login->user)
            login->user = TAKE_PTR(login->password);
        free(login->password);
        login->password = alloc_string(settings->redis_password);
    }
    const char *user = settings->redis_sentinel_user, *password = settings->redis_sentinel_password;
    if ((user || password) && address->topology != REDIS_SENTINEL)
        return error_set(error, EINVAL,
                         "redis-sentinel-user and redis-sentinel-password need a redis+sentinel:// URL");
    if (user && !password)
        return error_set(error, EINVAL, "redis-sentinel-user needs redis-sentinel-password");
    if (password)
        address->sentinel_login =
            (struct redis_login){user ? alloc_string(user) : NULL, alloc_string(password)};
    return 0;
}

int redis_address_of(const struct settings *settings, struct redis_address *address, struct error *error)
{
    CLEANUP(redis_address_release) struct redis_address made = {0};
    if (redis_address_parse(settings->redis, &made, error) < 0 || add_logins(settings, &made, error) < 0)
        return -error->number;
    if (!made.is_secure && (settings->redis_ca || settings->redis_cert))
        return error_set(error, EINVAL, "redis-ca and redis-cert need a rediss:// URL");
    if (made.is_secure && redis_tls_new(settings, &made.tls, error) < 0)
        return -error->number;

    /* Only a key's first braces choose its hash slot, so no name that follows them can change the slot. */
    made.prefix = alloc_printf(made.topology == REDIS_CLUSTER ? "{%s}:" : "%s:", settings->namespace);
    *address = TAKE_AND_LEAVE(made, (struct redis_address){0});
    return 0;
}
