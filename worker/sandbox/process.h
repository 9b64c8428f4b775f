/*
 * A background process: a program that runs beside the sandbox's requests, with no time limit. Like a job, it
 * ends with its main process, and what that left running is killed.
 *
 * Arguments are copied. Hooks run from the event loop, never from within a call, and any of them may release
 * the process or destroy the sandbox. None runs once the sandbox is lost or destroyed; the calls below then
 * do nothing, and the owner still releases the process.
 */
#pragma once

#include "worker/guest/channel/frame.h"
#include "worker/guest/channel/messages.h"
#include "worker/sandbox/sandbox.h"

struct process;

struct process_spec {
    const char *const *argv; /* these five as in struct program_spec */
    const char *const *env;
    const char *cwd;
    const char *code_name; /* the file lasts as long as the process, so no other may have that name */
    struct slice code;
    struct window_size terminal; /* zeroed for pipes. A terminal's output is all PROCESS_STDOUT */
    bool has_control;            /* a stream socket, as the process's descriptor SUBPROCESS_CONTROL_FD */
    size_t output_window; /* 0, or how much of a stream comes before it waits for process_allow_output() */
};

enum process_stream {
    PROCESS_STDOUT,
    PROCESS_STDERR,
    PROCESS_CONTROL, /* comes after all the output that was written before it */
};

/* Only `ended` is required. */
struct process_hooks {
    /* Left out only if `ended` has `bad_cwd` or `no_room`. A missing program starts, and exits with 127. */
    void (*started)(void *context, int pid);
    void (*output)(void *context, enum process_stream stream, struct slice bytes);
    void (*input_taken)(void *context); /* process_pending_input() has fallen */
    /* A watch has passed LIMIT_TIMEOUT_MS or LIMIT_CPU_MS: at most once. Nothing is killed. */
    void (*alarm)(void *context, enum limit limit);
    /* Answers process_unwatch(), after all the output so far, unless `ended` comes first. */
    void (*measured)(void *context, const struct usage *usage, unsigned reached_limits);
    /*
     * The last call. `out` and `err` are empty, and `usage` is that of the watch, if one is open. `limit_hit`
     * is LIMIT_MEMORY_MIB if it was killed to keep the sandbox within that.
     */
    void (*ended)(void *context, struct program_end *end);
};

/* The sandbox must be up. Past SUBPROCESS_MAX_BACKGROUND at once, it ends with `no_room`. */
struct process *process_start(struct sandbox *sandbox, const struct process_spec *spec,
                              const struct process_hooks *hooks, void *context);

/* Kills the process if it still runs. No hook follows. Accepts NULL. */
void process_release(struct process *process);

/* Queues all bytes, so the caller bounds process_pending_input(). Input that nobody can read is dropped. */
void process_write(struct process *process, struct slice bytes);
size_t process_pending_input(const struct process *process);

/* The file is the last input before process_close_input(). If it cannot be read, the process is killed. */
void process_write_file(struct process *process, const struct input_file *file);

/* Ends the input after what is queued. A terminal gets its end-of-file character, and stays open. */
void process_close_input(struct process *process);

void process_write_control(struct process *process, struct slice bytes);

void process_allow_output(struct process *process, enum process_stream stream, size_t more);
void process_resize(struct process *process, struct window_size size);
void process_signal(struct process *process, int signal, enum signal_reach reach);

/*
 * Starts a watch, which measures the process's tree like a job's, against the time and the CPU time in
 * `limits`. It takes effect before anything that is written later. One watch at a time: the next may follow
 * `measured`.
 *
 * With `has_control`, each watch has a standard input of its own on the same descriptor: it is open from here
 * until process_close_input(), and process_unwatch() drops what was not read. Between watches it is at its
 * end.
 */
void process_watch(struct process *process, const struct limits *limits);
void process_unwatch(struct process *process);

/* For sandbox.c. The first returns false for an invalid frame. */
bool processes_take_frame(struct sandbox *sandbox, const struct frame *frame);
void processes_abandon(struct sandbox *sandbox);
