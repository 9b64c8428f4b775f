/* What names are made of, for strspn(): isalnum() depends on the locale. */
#pragma once

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
