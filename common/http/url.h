/* URLs, as libcurl reads them. The caller frees each result. */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/slice.h"

#include <curl/curl.h>

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)
DEFINE_CLEANUP(char *, curl_free)

/* The absolute form of a link or a redirect, or NULL. The credentials of `base` stay with its own host. */
char *url_resolve(const char *base, const char *reference);

/* One part as it is written, or NULL if the URL is malformed or lacks it. */
char *url_part(const char *url, CURLUPart part);

/* The URL's user and password as the value of an Authorization header, or NULL if it has neither. */
char *url_basic_login(const char *url);

/* Escapes all but letters, digits and "-._~". */
char *url_escape(const char *text);

/* NULL if the text would then hold a control character. */
char *url_unescape(struct slice text);
