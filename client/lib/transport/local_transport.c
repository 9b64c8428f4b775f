/* The transport to a child `sandq-worker --stdio`. Each job, result and event is one line. */
#include "client/lib/transport/transport.h"
#include "common/json/text.h"

#include <argz.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    MAX_UNSENT_BYTES = 4 << 20,
    READ_STEP = 65536,
    EVENTS_PER_CALL = 64, /* a flood of events must not hold up the caller's loop */
};

#define SOURCE_TOPIC "stdio"

struct local_transport {
    struct transport transport;
    const struct poll_set *poll_set;
    struct transport_listener *listener;
    pid_t worker; /* 0 once it is reaped */
    int jobs_fd;
    int results_fd;
    struct buffer unsent;
    size_t unsent_from;
    bool waiting_to_write;
    struct buffer unread;
    uint64_t unanswered;
    struct error failure; /* once the worker has ended */
};

static int reap(struct local_transport *local)
{
    int status = 0;
    if (local->worker > 0)
        TEMP_FAILURE_RETRY(waitpid(local->worker, &status, 0));
    local->worker = 0;
    return status;
}

static void close_watched(struct local_transport *local, int *fd)
{
    poll_set_remove(local->poll_set, *fd);
    close_at(fd);
}

static void local_destroy(struct transport *transport)
{
    struct local_transport *local = (struct local_transport *)transport;
    /* The worker finishes its jobs at the end of its input, unless its output is closed. */
    if (local->unanswered > 0)
        close_watched(local, &local->results_fd);
    shutdown(local->jobs_fd, SHUT_WR);
    close_watched(local, &local->jobs_fd);
    reap(local);
    close_watched(local, &local->results_fd);
    buffer_release(&local->unsent);
    buffer_release(&local->unread);
    free(local);
}

static int flush_jobs(struct local_transport *local, struct error *error)
{
    struct buffer *unsent = &local->unsent;
    if (local->unsent_from < unsent->size) {
        size_t size = unsent->size - local->unsent_from;
        ssize_t sent =
            send(local->jobs_fd, unsent->data + local->unsent_from, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0)
            local->unsent_from += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            local->unsent_from += size; /* the worker has gone, which the end of its output reports */
    }
    if (local->unsent_from > unsent->size / 2)
        buffer_drop_front(unsent, TAKE_AND_LEAVE(local->unsent_from, 0));

    bool must_wait = unsent->size > 0;
    if (must_wait == TAKE_AND_LEAVE(local->waiting_to_write, must_wait))
        return 0;
    if (must_wait)
        return poll_set_add(local->poll_set, local->jobs_fd, EPOLLOUT, error);
    poll_set_remove(local->poll_set, local->jobs_fd);
    return 0;
}

static int local_send(struct transport *transport, const struct outgoing_job *job,
                      UNUSED struct problem *problem, struct error *error)
{
    struct local_transport *local = (struct local_transport *)transport;
    if (local->unsent.size - local->unsent_from >= MAX_UNSENT_BYTES)
        return error_set(error, EAGAIN, "the local worker has a backlog");
    char *line = buffer_reserve(&local->unsent, job->text.size + 1);
    if (!line)
        return error_no_memory(error);

    /* In valid JSON a line break is only ever white space. */
    memcpy(line, job->text.data, job->text.size);
    for (size_t i = 0; i < job->text.size; i++)
        if (line[i] == '\n' || line[i] == '\r')
            line[i] = ' ';
    line[job->text.size] = '\n';
    buffer_resize(&local->unsent, local->unsent.size + job->text.size + 1);
    local->unanswered++;
    local->listener->taken(local->listener, job->number,
                           (struct job_position){SOURCE_TOPIC, 0, (int64_t)job->number});
    return local->waiting_to_write ? 0 : flush_jobs(local, error);
}

static int report_end(struct local_transport *local, struct error *error)
{
    if (local->worker > 0) {
        int status = reap(local);
        if (WIFSIGNALED(status))
            error_set(&local->failure, EPIPE, "the local worker was killed by signal %d", WTERMSIG(status));
        else
            error_set(&local->failure, EPIPE, "the local worker exited with code %d", WEXITSTATUS(status));
    }
    *error = local->failure;
    return -EPIPE;
}

/* Returns 1 with the size of the first line, which is then whole in `unread`. */
static int read_line(struct local_transport *local, size_t *size, struct error *error)
{
    for (size_t searched = 0;;) {
        struct slice unread = buffer_slice(&local->unread);
        const char *end = memchr(unread.data + searched, '\n', unread.size - searched);
        if (end) {
            *size = (size_t)(end - unread.data);
            return 1;
        }
        searched = unread.size;

        char *room = buffer_reserve(&local->unread, READ_STEP);
        if (!room)
            return error_no_memory(error);
        ssize_t got = TEMP_FAILURE_RETRY(read(local->results_fd, room, READ_STEP));
        if (got < 0)
            return errno == EAGAIN ? 0 : error_errno(error, "cannot read from the local worker");
        if (got == 0)
            return report_end(local, error);
        buffer_resize(&local->unread, searched + (size_t)got);
    }
}

/* A job's number is the index of its line, which the worker gives as the source's offset. */
static bool number_in(struct slice line, uint64_t *number)
{
    struct slice source = json_text_member(line, "source");
    struct slice line_index = source.data ? json_text_member(source, "offset") : source;
    if (line_index.data)
        *number = strtoull(line_index.data, NULL, 10);
    return line_index.data;
}

/* Returns 1 for a result, and 0 for an event. */
static int take_line(struct local_transport *local, struct slice line, struct incoming_result *incoming,
                     struct error *error)
{
    struct transport_listener *listener = local->listener;
    bool own = number_in(line, &incoming->number);
    if (!json_text_member(line, "status").data && json_text_member(line, "type").data) {
        if (listener->event && (own || listener->wants_all_events))
            listener->event(listener, own ? &incoming->number : NULL, line);
        return 0;
    }
    if (!own)
        return error_set(error, EPROTO, "the local worker wrote something that is not a result");
    buffer_append(&incoming->text, line.data, line.size);
    local->unanswered--;
    return 1;
}

static int local_receive(struct transport *transport, struct incoming_result *incoming, struct error *error)
{
    struct local_transport *local = (struct local_transport *)transport;
    int status = flush_jobs(local, error);
    for (int i = 0; status == 0 && i < EVENTS_PER_CALL; i++) {
        size_t size = 0;
        status = read_line(local, &size, error);
        if (status <= 0)
            return status;
        status = take_line(local, (struct slice){local->unread.data, size}, incoming, error);
        buffer_drop_front(&local->unread, size + 1);
    }
    if (status == 0)
        poll_set_wake(local->poll_set);
    return status;
}

/* Returns an errno. */
static int spawn_worker(const struct settings *settings, const char *path, struct slice more_flags, int input,
                        int output, pid_t *pid)
{
    AUTO_BUFFER struct buffer flags = {0};
    buffer_printf(&flags, "%s%c--stdio%c--allow-unenforced%c--own-blobs%c", path, '\0', '\0', '\0', '\0');
    buffer_printf(&flags, "--max-record-bytes=%" PRId64 "%c", settings->max_record_bytes, '\0');
    if (settings->config)
        buffer_printf(&flags, "--config=%s%c", settings->config, '\0');
    buffer_append(&flags, more_flags.data, more_flags.size);
    char **argv = flags.failed ? NULL : calloc(argz_count(flags.data, flags.size) + 1, sizeof *argv);
    if (!argv)
        return ENOMEM;
    argz_extract(flags.data, flags.size, argv);

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t no_signals;
    sigemptyset(&no_signals);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    /* A session of its own hides Ctrl-C from the worker, so the caller decides what happens to the jobs. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

    int number = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (number == 0)
        number = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (number == 0)
        number = posix_spawnp(pid, path, &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(argv);
    return number;
}

static int start_worker(struct local_transport *local, const struct settings *settings, const char *path,
                        struct slice flags, struct error *error)
{
    /* The input is a socket, because a write to a pipe could raise SIGPIPE in the caller's process. */
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot make the local worker's input");
    local->jobs_fd = ends[0];
    AUTO_CLOSE int input = ends[1];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make the local worker's output");
    local->results_fd = ends[0];
    AUTO_CLOSE int output = ends[1];
    if (fcntl(local->results_fd, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(error, "cannot set up the local worker's output");

    errno = spawn_worker(settings, path, flags, input, output, &local->worker);
    if (errno != 0)
        return error_errno(error, "cannot start %s", path);
    return poll_set_add(local->poll_set, local->results_fd, EPOLLIN, error);
}

int local_transport_new(const struct settings *settings, const struct poll_set *poll_set,
                        struct transport_listener *listener, const char *worker_path,
                        struct slice worker_flags, struct transport **transport, struct error *error)
{
    struct local_transport *local = malloc(sizeof *local);
    if (!local)
        return error_no_memory(error);
    *local = (struct local_transport){
        .transport = {.send = local_send, .receive = local_receive, .destroy = local_destroy},
        .poll_set = poll_set,
        .listener = listener,
        .jobs_fd = -1,
        .results_fd = -1,
    };
    int status = start_worker(local, settings, worker_path, worker_flags, error);
    if (status < 0) {
        local_destroy(&local->transport);
        return status;
    }
    *transport = &local->transport;
    return 0;
}
