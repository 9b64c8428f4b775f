/*
 * The one error convention.
 *
 * A function that can fail returns a negative errno, and describes the failure in its last parameter, a
 * `struct error` on the caller's stack. Callers add what they were doing with error_wrap(). The caller that
 * decides what happens next logs the error, once. Other outputs are written only on success.
 *
 * This is for sandq's own failures. What is wrong with a user's job is a `struct problem`.
 */
#pragma once

struct error {
    int number; /* a positive errno */
    char message[512];
};

#define PRINTF_LIKE(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))

/* Returns -number. */
int error_set(struct error *error, int number, const char *format, ...) PRINTF_LIKE(3, 4);

/* Takes the number from errno and appends its text. Returns -errno. */
int error_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts "context: " before the message. Returns -error->number. */
int error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns -ENOMEM. */
int error_no_memory(struct error *error);
