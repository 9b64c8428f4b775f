/* The lists of <sys/queue.h>, and the loop that glibc's copy of it lacks. */
#pragma once

#include <sys/queue.h>

/* Declares `item`, and visits each one. The body may remove and free `item`, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name to declare */
#define TAILQ_FOREACH_SAFE(item, head, link)                                  \
    for (__typeof__(TAILQ_FIRST(head)) item = TAILQ_FIRST(head), item##_next; \
         (item) && (item##_next = TAILQ_NEXT(item, link), 1); (item) = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
