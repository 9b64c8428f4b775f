/* The letters and digits that names may have, for strspn(). isalnum() would depend on the locale. */
#pragma once

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
