#include "common/redis/tls.h"

#include "common/base/cleanup.h"

#ifdef SANDQ_REDIS_TLS

#include <hiredis/hiredis_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

static int cannot_read(const char *setting, const char *path, struct error *error)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return error_set(error, EINVAL, "%s: cannot use %s: %s", setting, path, reason ? reason : "no PEM file");
}

/*
 * Sentinels and cluster nodes usually name each other by IP address, and share a certificate that has only
 * names. Whoever has a certificate for a host in the URL is already trusted to say where the data is.
 */
static int accept_seed_names(int is_valid, X509_STORE_CTX *check)
{
    int fault = X509_STORE_CTX_get_error(check);
    if (is_valid || (fault != X509_V_ERR_HOSTNAME_MISMATCH && fault != X509_V_ERR_IP_ADDRESS_MISMATCH))
        return is_valid;
    const SSL *session = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    const struct redis_address *address = SSL_get_app_data(session);
    X509 *certificate = X509_STORE_CTX_get0_cert(check);
    for (const struct redis_endpoint *seed = address->seeds; seed < address->seeds + address->seed_count;
         seed++)
        if ((redis_endpoint_is_numeric(seed) ? X509_check_ip_asc(certificate, seed->host, 0)
                                             : X509_check_host(certificate, seed->host, 0, 0, NULL)) == 1) {
            X509_STORE_CTX_set_error(check, X509_V_OK);
            return 1;
        }
    return 0;
}

/* hiredis's own context would check the certificate, but not that it is the host's. */
int redis_tls_new(const struct settings *settings, struct ssl_ctx_st **tls, struct error *error)
{
    CLEANUP(SSL_CTX_free_at) SSL_CTX *made = SSL_CTX_new(TLS_client_method());
    if (!made)
        return error_no_memory(error);
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_verify(made, SSL_VERIFY_PEER, accept_seed_names);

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

void redis_tls_destroy(struct ssl_ctx_st *tls)
{
    SSL_CTX_free(tls);
}

static bool expect_host(SSL *session, const char *host)
{
    X509_VERIFY_PARAM *expected = SSL_get0_param(session);
    return X509_VERIFY_PARAM_set1_ip_asc(expected, host) ||
           (X509_VERIFY_PARAM_set1_host(expected, host, 0) && SSL_set_tlsext_host_name(session, host));
}

bool redis_tls_start(const struct redis_address *address, const char *host, redisContext *connection)
{
    ERR_clear_error();
    SSL *session = SSL_new(address->tls);
    if (session && SSL_set_app_data(session, address) && expect_host(session, host) &&
        redisInitiateSSL(connection, session) == REDIS_OK)
        return true;
    SSL_free(session);
    return false;
}

#else

int redis_tls_new(UNUSED const struct settings *settings, UNUSED struct ssl_ctx_st **tls, struct error *error)
{
    return error_set(
        error, ENOTSUP,
        "--redis: rediss:// needs hiredis 1.0 or newer with TLS, and this was built with %d.%d without it",
        HIREDIS_MAJOR, HIREDIS_MINOR);
}

void redis_tls_destroy(UNUSED struct ssl_ctx_st *tls)
{
}

bool redis_tls_start(UNUSED const struct redis_address *address, UNUSED const char *host,
                     UNUSED redisContext *connection)
{
    return false;
}

#endif
