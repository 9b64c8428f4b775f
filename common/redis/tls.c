#include "common/redis/tls.h"

#include "common/base/cleanup.h"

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
int redis_tls_new(const struct settings *settings, const char *host, redis_tls **tls, struct error *error)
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

void redis_tls_destroy(redis_tls *tls)
{
    SSL_CTX_free(tls);
}

bool redis_tls_start(redis_tls *tls, const char *host, redisContext *connection)
{
    ERR_clear_error();
    SSL *session = SSL_new(tls);
    if (session && SSL_set_tlsext_host_name(session, host) &&
        redisInitiateSSL(connection, session) == REDIS_OK)
        return true;
    SSL_free(session);
    return false;
}

#else

int redis_tls_new(UNUSED const struct settings *settings, UNUSED const char *host, UNUSED redis_tls **tls,
                  struct error *error)
{
    return error_set(
        error, ENOTSUP,
        "--redis: rediss:// needs hiredis 1.0 or newer with TLS, and this was built with %d.%d without it",
        HIREDIS_MAJOR, HIREDIS_MINOR);
}

void redis_tls_destroy(UNUSED redis_tls *tls)
{
}

bool redis_tls_start(UNUSED redis_tls *tls, UNUSED const char *host, UNUSED redisContext *connection)
{
    return false;
}

#endif
