#include "worker/packages/installer.h"

#include "common/base/alloc.h"
#include "worker/packages/tool_config.h"

#include <curl/curl.h>

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

void recipe_release(struct recipe *recipe)
{
    string_list_release(&recipe->command);
    string_list_release(&recipe->env);
    buffer_release(&recipe->certificates);
    grant_release(&recipe->grant);
}

void recipe_add_words(struct string_list *list, const char *const *words)
{
    for (; *words; words++)
        string_list_add(list, *words);
}

int recipe_add_index(struct recipe *recipe, const char *option, const char *url, struct error *error)
{
    static const CURLUPart secret_parts[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_OPTIONS,
                                             CURLUPART_QUERY, CURLUPART_FRAGMENT};
    CLEANUP(curl_url_cleanup_at) CURLU *parts = alloc_checked(curl_url());
    CLEANUP(curl_free_at) char *plain = NULL;
    bool good = curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK;
    for (size_t i = 0; good && i < LENGTH_OF(secret_parts); i++)
        good = curl_url_set(parts, secret_parts[i], NULL, 0) == CURLUE_OK;

    struct host_pattern host = {0};
    if (!good || curl_url_get(parts, CURLUPART_URL, &plain, 0) != CURLUE_OK ||
        strncmp(plain, "http", strlen("http")) != 0 || !destination_of_url(plain, &host.base))
        return error_set(error, EINVAL, "an index must be an http:// or https:// URL");
    host_list_add(&recipe->grant.hosts, &host);
    string_list_take(&recipe->command, alloc_printf("%s=%s", option, plain));
    return 0;
}

void recipe_add_usual_certificates(struct recipe *recipe)
{
    static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                                 "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"};
    /* As for OpenSSL, the variable takes the place of the system's bundle. */
    struct error ignored;
    const char *chosen = getenv("SSL_CERT_FILE");
    bool found = chosen && certificates_read(&recipe->certificates, chosen, &ignored) == 0;
    for (size_t i = 0; !found && i < LENGTH_OF(system_bundles); i++)
        found = certificates_read(&recipe->certificates, system_bundles[i], &ignored) == 0;
}
