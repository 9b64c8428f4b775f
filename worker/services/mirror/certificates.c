#include "worker/services/mirror/certificates.h"

#define BEGIN_CERTIFICATE "-----BEGIN CERTIFICATE-----"
#define END_CERTIFICATE "-----END CERTIFICATE-----"

enum {
    MAX_FILE_BYTES = 4 << 20,
};

void certificates_append(struct buffer *certificates, const char *pem)
{
    for (const char *start = pem; (start = strstr(start, BEGIN_CERTIFICATE));) {
        const char *body = start + strlen(BEGIN_CERTIFICATE), *end = strchrnul(body, '-');
        if (text_starts_with(end, END_CERTIFICATE))
            buffer_printf(certificates, "%.*s" END_CERTIFICATE "\n", (int)(end - start), start);
        start = end;
    }
}

int certificates_read(struct buffer *certificates, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer pem = {0};
    if (buffer_read_file(&pem, path, MAX_FILE_BYTES, error) < 0)
        return -error->number;
    size_t before = certificates->size;
    certificates_append(certificates, buffer_slice(&pem).data);
    return certificates->size > before ? 0 : error_set(error, EINVAL, "%s holds no PEM certificate", path);
}

void certificates_add_system(struct buffer *certificates)
{
    static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                                 "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"};
    /* As for OpenSSL, the variable takes the place of the system's bundle. */
    struct error ignored;
    const char *chosen = getenv("SSL_CERT_FILE");
    bool found = chosen && certificates_read(certificates, chosen, &ignored) == 0;
    for (size_t i = 0; !found && i < LENGTH_OF(system_bundles); i++)
        found = certificates_read(certificates, system_bundles[i], &ignored) == 0;
}
