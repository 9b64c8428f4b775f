/*
 * One sandbox, as the executor sees it: the same on every runtime.
 *
 * It takes one request at a time, the first as soon as sandbox_new() returns. A request's arguments are
 * copied, and its callback runs once, from the event loop and never from within the call, unless the sandbox
 * is lost or destroyed first. Any callback may destroy the sandbox.
 *
 * Each kind of request has a file: run.c, resize.c, collection.c and file_request.c. See state.h for the
 * rest.
 */
#pragma once

#include "common/base/digest.h"
#include "common/protocol/limits.h"
#include "common/protocol/output.h"
#include "common/protocol/usage.h"
#include "worker/runtime/driver/spec.h"
#include "worker/runtime/runtime.h"

#include <sys/types.h>

/* Holds a `run` job's source file, which is gone when the job ends. It is outside every working directory. */
#define SANDBOX_CODE_DIR AGENT_CODE_DIR

struct grant;
struct network;
struct proxy_driver;
struct sandbox;

enum sandbox_loss {
    SANDBOX_BAD_WORKDIR, /* the image cannot have that working directory */
    SANDBOX_BAD_VOLUME,  /* a mount cannot be made as the job asked */
    SANDBOX_NO_IMAGE,
    SANDBOX_NOT_STARTED, /* the runtime could not make it; nothing has run */
    SANDBOX_DIED,
    SANDBOX_EVICTED, /* the worker has ended it to free memory: see memory_watch.h */
};

/* The sandbox is of no more use, and its request will not be answered. The owner still destroys it. */
typedef void sandbox_lost_fn(void *context, enum sandbox_loss loss, const char *reason);

/* `failure` is NULL on success; its number is the errno that the sandbox's user got. */
typedef void sandbox_done_fn(void *context, const struct error *failure);

struct sandbox *sandbox_new(struct runtime *runtime, const struct sandbox_spec *spec, sandbox_lost_fn *lost,
                            void *context);

/* Returns at once; the runtime kills and clears up in the background. Accepts NULL. */
void sandbox_destroy(struct sandbox *sandbox);

/*
 * Gives a new sandbox a proxy, before its first request. `grant` is what its programs may reach, or NULL for
 * nothing. It is borrowed until the sandbox is destroyed.
 */
void sandbox_set_network(struct sandbox *sandbox, const struct proxy_driver *driver, struct network *network,
                         const struct grant *grant);

struct cpu_time {
    int64_t user_us, system_us;
};

/* It may run within any call to the sandbox, sandbox_destroy() included, and must not call the sandbox. */
typedef void sandbox_cpu_fn(void *context, struct cpu_time more);

/* `on_cpu` is given all the CPU time that the sandbox uses, once: that of a job at the latest as it ends. */
void sandbox_set_cpu_callback(struct sandbox *sandbox, sandbox_cpu_fn *on_cpu, void *context);

/* Passes on what a running job and the background processes have used so far, of one sandbox or of all. */
void sandbox_measure_cpu(struct sandbox *sandbox);
void sandboxes_measure_cpu(struct runtime *runtime);

/* Whether the kernel may just have refused the sandbox memory, because of the worker's bound. */
bool sandbox_was_starved(const struct sandbox *sandbox);

/* The sandbox's name in its runtime. */
const char *sandbox_name(const struct sandbox *sandbox);

/* LIMIT_BIT of each limit that does not hold in this sandbox, beyond those of its runtime. */
unsigned sandbox_unenforced(const struct sandbox *sandbox);

/* The image's own NAME=value, or NULL. Known once the sandbox is up. */
const char *const *sandbox_image_env(const struct sandbox *sandbox);

/* Later programs have `folder` at the start of their PATH, unless they are given a PATH of their own. */
void sandbox_add_to_path(struct sandbox *sandbox, const char *folder);

/* The folders that were added, each followed by a colon. */
const char *sandbox_path_prefix(const struct sandbox *sandbox);

/* Later programs have this NAME=value, unless they are given their own. */
void sandbox_add_variable(struct sandbox *sandbox, const char *variable);

/* Answers once the sandbox is up, or straight away if it is. */
void sandbox_await(struct sandbox *sandbox, sandbox_done_fn *done, void *context);

/* Changes memory, CPUs, processes and disk. On failure (more is in use than that) the old limits hold. */
void sandbox_set_limits(struct sandbox *sandbox, const struct limits *limits, sandbox_done_fn *done,
                        void *context);

/* As the sandbox's user: makes the parent folders, and replaces atomically. */
void sandbox_write_file(struct sandbox *sandbox, const char *path, mode_t mode, struct slice content,
                        sandbox_done_fn *done, void *context);

/* As the sandbox's user: removes whatever has that path, and makes an empty folder there. */
void sandbox_reset_folder(struct sandbox *sandbox, const char *path, sandbox_done_fn *done, void *context);

/* The first `size` bytes of a local file, which are read only as fast as the sandbox takes them. */
struct input_file {
    int fd; /* duplicated, and read with pread() */
    uint64_t size;
};

typedef void sandbox_output_fn(void *context, bool is_stderr, struct slice bytes);

struct program_spec {
    const char *const *argv; /* NULL-terminated; argv[0] is looked for on the PATH of `env` */
    const char *const *env;  /* NAME=value, NULL-terminated; overrides the sandbox's own */
    const char *cwd;         /* NULL for the working directory, where a relative one starts */
    struct slice input;
    const struct input_file *input_file; /* NULL, or what follows `input` */
    bool streams_input;           /* in place of those two: its stdin is a pipe, for sandbox_write_input() */
    sandbox_output_fn *on_output; /* NULL, or given all output as it comes. It must not destroy the sandbox */
    int64_t enough_output; /* 0, or all that `on_output` needs of a stream, which then comes at full speed */
    const char *code_name; /* NULL, or the file in SANDBOX_CODE_DIR that holds `code` */
    struct slice code;
    uint32_t startup;          /* 0, SUBPROCESS_STARTS_PYTHON or SUBPROCESS_STARTS_BASH */
    struct limits limits;      /* time, CPU time and output */
    const struct grant *grant; /* NULL, or what it reaches instead of the sandbox's network; not copied */
};

struct program_end {
    /* NULL, or why it never started: `cwd` cannot be entered. A missing program is exit code 127. */
    const struct error *bad_cwd;
    bool no_room;   /* it never started: the sandbox has all the processes or terminals that it may */
    bool not_found; /* argv[0] is not there, and `exit_code` is 127 */
    int exit_code;  /* -1 if a signal ended it */
    int signal;
    enum limit limit_hit;    /* LIMIT_TIMEOUT_MS, LIMIT_CPU_MS, LIMIT_MEMORY_MIB or LIMIT_NONE */
    unsigned reached_limits; /* for program_limits_reached() */
    bool lacked_memory;      /* it failed while the worker had no memory left, and perhaps only for that */
    bool cancelled;
    struct output out, err; /* the callback may take them, leaving them zeroed */
    struct usage usage;
};

/* The LIMIT_BIT of each limit that refused the program something without ending it. It reads the output. */
unsigned program_limits_reached(const struct program_end *end);

typedef void sandbox_ended_fn(void *context, struct program_end *end);

/* Answers when the main process has ended and all that it left running is dead. */
void sandbox_run(struct sandbox *sandbox, const struct program_spec *program, sandbox_ended_fn *ended,
                 void *context);

/* For the running program, which `streams_input`. Queues all bytes, and returns how many bytes now wait. */
size_t sandbox_write_input(struct sandbox *sandbox, struct slice bytes, bool closes);

/* Kills the program that sandbox_run() started, if any; its callback follows, with the output so far. */
void sandbox_cancel(struct sandbox *sandbox);

struct collected_file {
    struct slice path; /* as the glob matched it, so it may be relative */
    uint64_t size;
    char sha256[SHA256_TEXT_SIZE];
    struct slice content; /* absent if it did not fit */
};

struct collect_spec {
    const char *const *globs; /* NULL-terminated; `**` spans folders */
    size_t max_files;
    size_t max_content_bytes; /* of all files together */
    int64_t timeout_ms;
};

/* The files are sorted by path and borrowed. `incomplete` says that `max_files` or the time ran out. */
typedef void sandbox_collected_fn(void *context, const struct collected_file *files, size_t count,
                                  bool incomplete);

/* Reads the regular files that match, each once, as the sandbox's user. */
void sandbox_collect(struct sandbox *sandbox, const struct collect_spec *spec,
                     sandbox_collected_fn *collected, void *context);
