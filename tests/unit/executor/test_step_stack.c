#include "tests/unit/unit.h"

#include "common/base/cleanup.h"
#include "worker/executor/step_stack.h"

#define AUTO_STACK CLEANUP(step_stack_release)

static enum step_result step_a(UNUSED struct task *task)
{
    return STEP_DONE;
}

static enum step_result step_b(UNUSED struct task *task)
{
    return STEP_WAITING;
}

static step_fn *const a_then_b[] = {step_a, step_b, NULL};

TEST(each_list_goes_on_after_the_one_that_it_called_at_any_depth)
{
    AUTO_STACK struct step_stack stack = {0};
    for (int i = 0; i < 1000; i++) {
        step_stack_push(&stack, a_then_b);
        assert_ptr_equal(step_stack_take(&stack), step_a);
    }
    for (int i = 0; i < 1000; i++) {
        assert_false(step_stack_is_empty(&stack));
        assert_ptr_equal(step_stack_take(&stack), step_b);
    }
    assert_true(step_stack_is_empty(&stack));
}

TEST(a_loop_through_the_last_step_does_not_grow_the_stack)
{
    AUTO_STACK struct step_stack stack = {0};
    step_stack_push(&stack, a_then_b);
    step_stack_take(&stack);
    for (int i = 0; i < 1000; i++) {
        step_stack_push(&stack, a_then_b);
        assert_int_equal(stack.depth, 2);
        assert_ptr_equal(step_stack_take(&stack), step_a);
        assert_ptr_equal(step_stack_take(&stack), step_b);
    }
    assert_ptr_equal(step_stack_take(&stack), step_b);
    assert_true(step_stack_is_empty(&stack));
}

TEST(a_step_that_is_put_back_comes_again_even_if_it_was_the_last)
{
    AUTO_STACK struct step_stack stack = {0};
    step_stack_push(&stack, a_then_b);
    for (step_fn *const *step = a_then_b; *step; step++) {
        assert_ptr_equal(step_stack_take(&stack), *step);
        step_stack_put_back(&stack);
        assert_false(step_stack_is_empty(&stack));
        assert_ptr_equal(step_stack_take(&stack), *step);
    }
    assert_true(step_stack_is_empty(&stack));
}

int main(void)
{
    return run_all_tests();
}
