#include "worker/runtime/engine/api/url.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <fcntl.h>
#include <string.h>

enum {
    CONNECT_TIMEOUT_MS = 30000,
};

static const struct {
    CURLoption option;
    const char *name;
} tls_files[] = {{CURLOPT_CAINFO, "ca.pem"}, {CURLOPT_SSLCERT, "cert.pem"}, {CURLOPT_SSLKEY, "key.pem"}};

static const char *after(const char *prefix, const char *text)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool is_host_and_port(const char *text)
{
    const char *colon = strrchr(text, ':');
    return colon && colon != text && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")] &&
           !strpbrk(text, "/@?# ");
}

int engine_url_parse(const char *url, const char *tls_dir, struct engine_url *address, struct error *error)
{
    const char *path = after("unix://", url), *host = after("tcp://", url);
    if (!(path && *path) && !(host && is_host_and_port(host)))
        return error_set(error, EINVAL, "--engine: '%s' is neither unix://PATH nor tcp://HOST:PORT", url);
    if (path && tls_dir)
        return error_set(error, EINVAL, "--engine-tls-dir is for an --engine of the form tcp://HOST:PORT");
    for (size_t i = 0; tls_dir && i < LENGTH_OF(tls_files); i++) {
        AUTO_FREE char *file = alloc_printf("%s/%s", tls_dir, tls_files[i].name);
        if (access(file, R_OK) < 0)
            return error_errno(error, "--engine-tls-dir: cannot read %s", file);
    }
    *address = (struct engine_url){
        .url = alloc_string(url),
        .socket_path = path ? alloc_string(path) : NULL,
        .origin = alloc_printf("%s://%s", tls_dir ? "https" : "http", host ? host : "localhost"),
        .tls_dir = tls_dir ? alloc_string(tls_dir) : NULL,
    };
    return 0;
}

void engine_url_release(struct engine_url *address)
{
    free(address->url);
    free(address->socket_path);
    free(address->origin);
    free(address->tls_dir);
}

/* A child process that held an attached connection would keep its container alive. */
static int close_on_exec(UNUSED void *context, curl_socket_t fd, UNUSED curlsocktype purpose)
{
    return fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ? CURL_SOCKOPT_ERROR : CURL_SOCKOPT_OK;
}

CURL *engine_url_new_transfer(const struct engine_url *address, const char *path, char *reason)
{
    CURL *transfer = alloc_checked(curl_easy_init());
    AUTO_FREE char *url = alloc_printf("%s%s", address->origin, path);
    curl_easy_setopt(transfer, CURLOPT_URL, url);
    curl_easy_setopt(transfer, CURLOPT_UNIX_SOCKET_PATH, address->socket_path);
    curl_easy_setopt(transfer, CURLOPT_PROXY, "");
    curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(transfer, CURLOPT_TCP_KEEPALIVE, address->socket_path ? 0L : 1L);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_SOCKOPTFUNCTION, close_on_exec);
    curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, reason);
    if (address->tls_dir)
        curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
    for (size_t i = 0; address->tls_dir && i < LENGTH_OF(tls_files); i++) {
        AUTO_FREE char *file = alloc_printf("%s/%s", address->tls_dir, tls_files[i].name);
        curl_easy_setopt(transfer, tls_files[i].option, file);
    }
    return transfer;
}
