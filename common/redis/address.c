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

#ifdef SANDQ_REDIS_TLS

#include <hiredis/hiredis_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

static int cannot_read(const char *setting, const char *path, struct error *error)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return error_set(error, EINVAL, "%s: cannot use %s: %s", setting, path, reason ? reason : "no PEM file");
}

/* hiredis's own context would check the certificate, but not that it is this host's. */
static int tls_new(const struct settings *settings, const char *host, struct ssl_ctx_st **tls,
                   struct error *error)
{
    CLEANUP(SSL_CTX_free_at) SSL_CTX *made = SSL_CTX_new(TLS_client_method());
    X509_VERIFY_PARAM *expected = made ? SSL_CTX_get0_param(made) : NULL;
    if (!made ||
        !(X509_VERIFY_PARAM_set1_ip_asc(expected, host) || X509_VERIFY_PARAM_set1_host(expected, host, 0)))
        return error_no_memory(error);
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_verify(made, SSL_VERIFY_PEER, NULL);

    const char *ca = settings->redis_ca, *certificate = settings->redis_cert;
    const char *key = settings->redis_key ? settings->redis_key : certificate;
    if (!(ca ? SSL_CTX_load_verify_file(made, ca) : SSL_CTX_set_default_verify_paths(made)))
        return cannot_read("redis-ca", ca ? ca : "the system's authorities", error);
    if (certificate && !SSL_CTX_use_certificate_chain_file(made, certificate))
        return cannot_read("redis-cert", certificate, error);
    if (key && !SSL_CTX_use_PrivateKey_file(made, key, SSL_FILETYPE_PEM))
        return cannot_read("redis-key", key, error);
    *tls = TAKE_PTR(made);
    return 0;
}

static void tls_destroy(SSL_CTX *tls)
{
    SSL_CTX_free(tls);
}

bool redis_tls_start(const struct redis_address *address, redisContext *connection)
{
    ERR_clear_error();
    SSL *session = SSL_new(address->tls);
    if (session && SSL_set_tlsext_host_name(session, address->host) &&
        redisInitiateSSL(connection, session) == REDIS_OK)
        return true;
    SSL_free(session);
    return false;
}

#else

static int tls_new(UNUSED const struct settings *settings, UNUSED const char *host,
                   UNUSED struct ssl_ctx_st **tls, struct error *error)
{
    return error_set(
        error, ENOTSUP,
        "--redis: rediss:// needs hiredis 1.0 or newer with TLS, and this was built with %d.%d without it",
        HIREDIS_MAJOR, HIREDIS_MINOR);
}

static void tls_destroy(UNUSED void *tls)
{
}

bool redis_tls_start(UNUSED const struct redis_address *address, UNUSED redisContext *connection)
{
    return false;
}

#endif

void redis_address_release(struct redis_address *address)
{
    free(address->host);
    free(address->user);
    free(address->password);
    free(address->label);
    tls_destroy(address->tls);
    *address = (struct redis_address){0};
}

static char *decode(const char *text, size_t size)
{
    AUTO_FREE char *encoded = alloc_copy(text, size);
    return size > 0 ? alloc_checked(evhttp_uridecode(encoded, 0, NULL)) : NULL;
}

/* Credentials without a colon are a password, as redis-cli reads them. */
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
        /* With a separate password, a lone word before the host can only be a user. */
        if (!made.user)
            made.user = TAKE_PTR(made.password);
        free(made.password);
        made.password = alloc_string(settings->redis_password);
    }
    if (!made.is_secure && (settings->redis_ca || settings->redis_cert))
        return error_set(error, EINVAL, "redis-ca and redis-cert need a rediss:// URL");
    if (made.is_secure && tls_new(settings, made.host, &made.tls, error) < 0)
        return -error->number;
    *address = TAKE_AND_LEAVE(made, (struct redis_address){0});
    return 0;
}
