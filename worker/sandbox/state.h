/*
 * What sandbox.c shares with the other files of this folder.
 *
 * The calls go both ways. sandbox.c hands each frame to the request (request.h), a process (process.h) or a
 * connection (ports.h), and stops them when the sandbox ends. They call the functions below to send, and to
 * give the sandbox up.
 */
#pragma once

#include "worker/guest/channel/channel.h"
#include "worker/runtime/driver/driver.h"
#include "worker/sandbox/proxy_driver.h"
#include "worker/sandbox/sandbox.h"

#include <sys/queue.h>

enum {
    /* Added to a request's own time, for starting and killing on an overloaded machine. */
    AGENT_GRACE_MS = 60000,
};

/* Only usage.c and memory_watch.c use this. */
struct whole_usage {
    struct cpu_time of_jobs; /* the sum of the jobs' own measures */
    struct cpu_time charged; /* what `on_cpu` has been told */
    bool had_background;     /* since the runtime last counted the CPU time */
    sandbox_cpu_fn *on_cpu;
    void *context;

    int64_t memory_bytes;
    bool has_new_memory;  /* something has run since the runtime last measured that */
    double starved_at_ms; /* when the kernel may last have refused it memory for the worker's sake, or 0 */
};

struct sandbox {
    struct runtime *runtime;
    LIST_ENTRY(sandbox) link;
    char tenant[SHA256_TEXT_SIZE]; /* the spec's, or empty */
    struct whole_usage usage;

    struct container *container; /* NULL if the runtime refused */
    struct limits limits;
    sandbox_lost_fn *on_lost;
    void *context;

    struct channel channel;
    struct event_base *base;
    struct event *readable, *writable;
    struct trigger *deferred; /* runs what must not happen within a call */
    struct trigger *watchdog; /* for an agent that does not answer */

    struct sandbox_request *request;
    LIST_HEAD(, process) processes; /* those that the agent has yet to report the end of */
    uint32_t last_stream;
    bool ready, lost;
    char *failure_reason;

    const struct proxy_driver *proxy_driver;
    struct network *network;
    const struct grant *grant;
    struct proxy *proxy; /* while a program or a process runs that may reach anything */
    uint32_t proxies_started;
    struct port_table *ports;  /* NULL until the first connection */
    struct buffer path_prefix; /* folders, each followed by a colon */
    struct string_list variables;

    unsigned callers; /* how many functions up the stack still use it */
    bool destroyed;
};

struct subprocess_spec {
    struct subprocess_start start; /* `argument_count` is filled in */
    const char *cwd;
    const char *const *arguments;
    struct slice environment; /* from variables_append() */
    const char *code_name;
    struct slice code;
    struct slice input;
    const struct input_file *input_file; /* NULL, or what follows `input` */
    bool pauses_input;                   /* until the request calls input_resume() */
    int64_t loading_ms;                  /* the longest that its input may take before its start */
};

/* Starts the proxy, unless it runs. Call it before the subprocess is queued. */
void sandbox_open_proxy(struct sandbox *sandbox);

/* Stops the proxy, unless the request or a process may use it. */
void sandbox_close_unused_proxy(struct sandbox *sandbox);

/* Queues a subprocess's frames up to its START, and returns its stream. */
uint32_t sandbox_queue_subprocess(struct sandbox *sandbox, const struct subprocess_spec *subprocess);

/* Sends what has been queued on the channel. It never calls back. */
void sandbox_flush(struct sandbox *sandbox);

/* Tells the owner, who may destroy the sandbox. */
void sandbox_lose(struct sandbox *sandbox, enum sandbox_loss loss, const char *reason);
