/* Bundles of the certificates that the mirror trusts, as PEM text. */
#pragma once

#include "common/base/buffer.h"

/* Appends the certificates of PEM text and nothing else of it, since such a file may also hold a key. */
void certificates_append(struct buffer *certificates, const char *pem);

/* Appends the certificates of a file. -EINVAL if it has none. */
int certificates_read(struct buffer *certificates, const char *path, struct error *error);

/* Appends the certificates of SSL_CERT_FILE, or else of the system, if there are any. */
void certificates_add_system(struct buffer *certificates);
