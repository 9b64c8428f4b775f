/*
 * How the supervisor starts the template: as a job's Python would be started, but with TEMPLATE_LIBRARY
 * loaded into it. Its standard output and error are one pipe, whose last line says why it has exited.
 *
 * When it is ready, it writes one byte to TEMPLATE_STATUS_FD, a pipe, and updates that pipe's time of
 * modification at each fork.
 */
#pragma once

#define TEMPLATE_LIBRARY "/run/sandq-warm.so"

/* These follow a job's variables, in this order. The library hides them. */
#define TEMPLATE_VARIABLE_LIBRARY "LD_PRELOAD=" TEMPLATE_LIBRARY
#define TEMPLATE_VARIABLE_BINDING "LD_BIND_NOW=1" /* or every fork would look the same symbols up */
#define TEMPLATE_VARIABLE_MODULES "SANDQ_PRELOAD" /* with commas between them */

enum {
    TEMPLATE_SOCKET_FD = 3,
    TEMPLATE_STATUS_FD,
    TEMPLATE_FD_COUNT,
};
