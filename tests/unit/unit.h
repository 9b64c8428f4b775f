/* cmocka, with the headers that it needs before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* A slice of a literal, NULs included. */
#define BYTES(literal) ((struct slice){literal, sizeof(literal) - 1})

#define assert_slice_is(slice, text)                           \
    do {                                                       \
        assert_int_equal((slice).size, sizeof(text) - 1);      \
        assert_memory_equal((slice).data, text, (slice).size); \
    } while (0)

#define assert_contains(text, part)                             \
    do {                                                        \
        if (!strstr(text, part))                                \
            fail_msg("'%s' does not contain '%s'", text, part); \
    } while (0)
