#include "worker/executor/step_stack.h"

#include "common/alloc/alloc.h"

#include <stdlib.h>

void step_stack_release(struct step_stack *stack)
{
    free(stack->next);
    *stack = (struct step_stack){0};
}

static void drop_ended_lists(struct step_stack *stack)
{
    while (stack->depth > 0 && !*stack->next[stack->depth - 1])
        stack->depth--;
}

void step_stack_push(struct step_stack *stack, step_fn *const *steps)
{
    drop_ended_lists(stack);
    stack->next = alloc_checked(reallocarray(stack->next, stack->depth + 1, sizeof *stack->next));
    stack->next[stack->depth++] = steps;
}

bool step_stack_is_empty(struct step_stack *stack)
{
    drop_ended_lists(stack);
    return stack->depth == 0;
}

step_fn *step_stack_take(struct step_stack *stack)
{
    drop_ended_lists(stack);
    return *stack->next[stack->depth - 1]++;
}

void step_stack_put_back(struct step_stack *stack)
{
    stack->next[stack->depth - 1]--;
}
