#include "common/http/url.h"

#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/http/head.h"

static char *copy_part(CURLU *parts, CURLUPart part, unsigned flags)
{
    CLEANUP(curl_free_at) char *text = NULL;
    return curl_url_get(parts, part, &text, flags) == CURLUE_OK ? alloc_string(text) : NULL;
}

char *url_resolve(const char *base, const char *reference)
{
    const unsigned lenient = CURLU_NON_SUPPORT_SCHEME | CURLU_URLENCODE | CURLU_ALLOW_SPACE;
    CLEANUP(curl_url_cleanup_at) CURLU *parts = alloc_checked(curl_url());
    bool good = reference && *reference && curl_url_set(parts, CURLUPART_URL, base, 0) == CURLUE_OK &&
                curl_url_set(parts, CURLUPART_URL, reference, lenient) == CURLUE_OK;
    return good ? copy_part(parts, CURLUPART_URL, 0) : NULL;
}

char *url_part(const char *url, CURLUPart part)
{
    CLEANUP(curl_url_cleanup_at) CURLU *parts = alloc_checked(curl_url());
    bool good = curl_url_set(parts, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK;
    return good ? copy_part(parts, part, 0) : NULL;
}

char *url_basic_login(const char *url)
{
    CLEANUP(curl_url_cleanup_at) CURLU *parts = alloc_checked(curl_url());
    if (curl_url_set(parts, CURLUPART_URL, url, 0) != CURLUE_OK)
        return NULL;
    AUTO_FREE char *user = copy_part(parts, CURLUPART_USER, CURLU_URLDECODE);
    AUTO_FREE char *password = copy_part(parts, CURLUPART_PASSWORD, CURLU_URLDECODE);
    if (!user && !password)
        return NULL;
    AUTO_FREE char *pair = alloc_printf("%s:%s", user ?: "", password ?: "");
    struct buffer login = {0};
    buffer_append_text(&login, "Basic ");
    base64_encode(&login, slice_of(pair));
    alloc_require(!login.failed);
    return login.data;
}

char *url_escape(const char *text)
{
    CLEANUP(curl_free_at) char *escaped = alloc_checked(curl_easy_escape(NULL, text, 0));
    return alloc_string(escaped);
}

char *url_unescape(struct slice text)
{
    /* libcurl takes a size of 0 to mean that the text ends at a NUL. */
    if (text.size == 0)
        return alloc_string("");
    int size;
    CLEANUP(curl_free_at)
    char *plain = alloc_checked(curl_easy_unescape(NULL, text.data, (int)text.size, &size));
    return http_has_control_character((struct slice){plain, (size_t)size}) ? NULL : alloc_string(plain);
}
