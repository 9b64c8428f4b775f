/*
 * What the files of this folder share. A request queues its frames, calls request_begin(), and is given the
 * agent's frames until it calls request_end().
 */
#pragma once

#include "common/alloc/string_list.h"
#include "worker/guest/channel/channel.h"
#include "worker/guest/channel/messages.h"
#include "worker/runtime/driver/driver.h"
#include "worker/sandbox/input.h"
#include "worker/sandbox/proxy_driver.h"
#include "worker/sandbox/sandbox.h"

#include <sys/queue.h>

enum {
    /* Added to a request's own time, for starting and killing on an overloaded machine. */
    AGENT_GRACE_MS = 60000,
};

struct sandbox_request;

struct request_kind {
    /* False for an invalid frame, which loses the sandbox. */
    bool (*receive)(struct sandbox_request *request, const struct frame *frame);
    /* Optional. Runs from the event loop, once the sandbox is up. */
    void (*proceed)(struct sandbox_request *request);
    /* Optional. Frees what the request holds, but not the request. */
    void (*release)(struct sandbox_request *request);
    bool cancellable;
};

/* The first member of each kind's own struct. */
struct sandbox_request {
    const struct request_kind *kind;
    struct sandbox *sandbox;
    uint32_t stream;
    void *context;
    struct input_sender input; /* of its subprocess */
    bool uses_proxy;
};

struct sandbox {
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

/* From process.c, for lifecycle.c. The first returns false for an invalid frame. */
bool processes_take_frame(struct sandbox *sandbox, const struct frame *frame);
void processes_abandon(struct sandbox *sandbox);

/* Takes `request`, sends what is queued, and loses the sandbox if the answer is long overdue. */
void request_begin(struct sandbox *sandbox, struct sandbox_request *request, int64_t expected_ms);

/* As request_begin(), for a request that is one subprocess. */
void request_begin_subprocess(struct sandbox *sandbox, struct sandbox_request *request,
                              const struct subprocess_spec *subprocess);

/* False for an invalid frame. */
bool request_receive(struct sandbox_request *request, const struct frame *frame);

void request_send(struct sandbox_request *request, enum frame_type type, const void *payload, size_t size);

/* Lets the sandbox take another request. The caller then runs its callback, and then request_free(). */
void request_end(struct sandbox_request *request);
void request_free(struct sandbox_request *request);

bool request_usage_is_sane(const struct subprocess_usage *usage);

/* Reads a FRAME_ENDED. False if it is any other, or holds what no agent sends. */
bool request_read_end(const struct frame *frame, struct subprocess_end *end);

/* Sends what has been queued on the channel. It never calls back. */
void sandbox_flush(struct sandbox *sandbox);

/* Tells the owner, who may destroy the sandbox. */
void sandbox_lose(struct sandbox *sandbox, enum sandbox_loss loss, const char *reason);
