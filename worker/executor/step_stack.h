/* Steps, and where a task is in its lists of them. A list may call another to any depth. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct task;

enum step_result {
    STEP_DONE,
    STEP_WAITING, /* the step calls task_resume() when it is done */
};

/* One step of an operation. A handler is a list of steps that ends with NULL. */
typedef enum step_result step_fn(struct task *task);

/* Only the executor uses a stack. Zeroed is empty. */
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

/* Puts back the step that was taken last. No other function may have been called on the stack since. */
void step_stack_put_back(struct step_stack *stack);
