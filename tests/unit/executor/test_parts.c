#include "tests/unit/unit.h"

#include "common/base/cleanup.h"
#include "worker/executor/parts.h"

static int released_digits;

static void release_digit(void *part)
{
    released_digits = 10 * released_digits + *(int *)part;
}

static const struct part_kind one_kind = {sizeof(int), release_digit},
                              other_kind = {sizeof(int), release_digit};

TEST(a_kind_has_one_part_which_starts_zeroed)
{
    static const struct part_kind plain_kind = {sizeof(int), NULL};
    CLEANUP(parts_release) struct parts parts = {0};
    assert_null(parts_find(&parts, &plain_kind));
    int *part = parts_get(&parts, &plain_kind);
    assert_int_equal(*part, 0);
    assert_ptr_not_equal(parts_get(&parts, &one_kind), part);
    assert_ptr_equal(parts_get(&parts, &plain_kind), part);
    assert_ptr_equal(parts_find(&parts, &plain_kind), part);
}

TEST(parts_are_released_once_and_newest_first)
{
    struct parts parts = {0};
    *(int *)parts_get(&parts, &one_kind) = 1;
    *(int *)parts_get(&parts, &other_kind) = 2;
    released_digits = 0;
    parts_release(&parts);
    assert_null(parts_find(&parts, &one_kind));
    parts_release(&parts);
    assert_int_equal(released_digits, 21);
}

int main(void)
{
    return run_all_tests();
}
