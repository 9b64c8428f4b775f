/* cmocka, with the headers that it needs before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static struct CMUnitTest registered_tests[256];
static size_t registered_count;

/* Defines a test with a fixture, and registers it for run_all_tests(). */
#define TEST_WITH(name, set_up, tear_down)                                                                \
    static void name(void **state);                                                                       \
    __attribute__((constructor)) static void register_##name(void)                                        \
    {                                                                                                     \
        registered_tests[registered_count++] = (struct CMUnitTest){#name, name, set_up, tear_down, NULL}; \
    }                                                                                                     \
    static void name(__attribute__((unused)) void **state)

#define TEST(name) TEST_WITH(name, NULL, NULL)

static inline int run_all_tests(void)
{
    return _cmocka_run_group_tests("tests", registered_tests, registered_count, NULL, NULL);
}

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
