/* Where a task is in its lists of steps. A list may call another to any depth. For the executor alone. */
#pragma once

#include "worker/executor/executor.h"

/* Zeroed is empty. */
struct step_stack {
    step_fn *const **next; /* for each list that is under way, its next step; the innermost list is last */
    size_t depth;
};

void step_stack_release(struct step_stack *stack);

/* A list that has no step left is dropped first, so a list can loop by calling itself from its last step. */
void step_stack_push(struct step_stack *stack, step_fn *const *steps);

bool step_stack_is_empty(struct step_stack *stack);

/* The stack must not be empty. */
step_fn *step_stack_take(struct step_stack *stack);

/* Puts back the step that was taken last. Nothing may have been pushed since. */
void step_stack_put_back(struct step_stack *stack);
