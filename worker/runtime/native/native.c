#include "worker/runtime/native/native.h"

#include "common/alloc/alloc.h"
#include "worker/guest/channel/channel.h"
#include "worker/images/image_dir.h"
#include "worker/runtime/driver/spares.h"
#include "worker/runtime/native/cgroups/diagnosis.h"
#include "worker/runtime/native/cgroups/memory_cgroup.h"
#include "worker/runtime/native/cgroups/outer_limits.h"
#include "worker/runtime/native/cgroups/sandbox_cgroup.h"
#include "worker/runtime/native/helper_link.h"
#include "worker/runtime/native/kernel_memory.h"
#include "worker/runtime/native/rootfs/host_image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/queue.h>
#include <sys/socket.h>

#define HELPER_GONE "the runtime's helper process has died; restart the worker"

enum {
    /* Native spares are quickly made, and only help a stream of jobs. An idle worker holds none. */
    MAX_IDLE_MS = 2000,
};

struct native_container {
    struct container container;
    LIST_ENTRY(native_container) link;
    uint64_t number;
    char cgroup[CGROUP_NAME_SIZE];
    struct image *image;           /* NULL for host */
    container_updated_fn *updated; /* while an update is under way */
    void *context;
};

struct native_runtime {
    struct runtime runtime;
    struct cgroup_tree cgroups;
    struct outer_limits outer_limits;
    struct kernel_memory kernel_memory;
    int64_t memory_bound;
    struct helper_link *helper;
    LIST_HEAD(, native_container) containers;
    struct spares spares;
    uint64_t last_number;
    char *image_dir; /* or NULL */
};

static int check_health(struct runtime *runtime, struct error *error)
{
    return helper_link_alive(((struct native_runtime *)runtime)->helper)
               ? 0
               : error_set(error, ENOTRECOVERABLE, HELPER_GONE);
}

/* A failure is reported on the channel, as the helper's failures are. */
static void request_sandbox(struct native_runtime *native, struct native_container *made,
                            const struct sandbox_spec *spec, int agents_end)
{
    AUTO_CLOSE int channel_fd = agents_end;
    AUTO_BUFFER struct buffer text = {0};
    struct helper_request request = {.kind = REQUEST_CREATE, .number = made->number};
    struct error error;
    if (strcmp(spec->image, HOST_IMAGE) != 0 &&
        image_open(native->image_dir, spec->image, &made->image, &error) < 0)
        driver_refuse(channel_fd, FRAME_NO_IMAGE, error.message);
    else if (helper_request_describe(&request, &text, spec, made->image ? made->image->root : NULL, &error) <
             0)
        driver_refuse(channel_fd, FRAME_BAD_VOLUME, error.message);
    else
        helper_link_send(native->helper, &request, buffer_slice(&text), TAKE_FD(channel_fd));
}

static int make(struct native_runtime *native, const struct sandbox_spec *spec, struct container **container,
                struct error *error)
{
    int ends[2];
    if (driver_make_channel(ends, error) < 0)
        return -error->number;

    struct native_container *made = NEW(struct native_container);
    made->container = (struct container){.runtime = &native->runtime, .channel_fd = ends[0]};
    made->number = ++native->last_number;
    sandbox_cgroup_name(spec->tenant, made->number, made->cgroup);
    snprintf(made->container.name, sizeof made->container.name, "%s/%" PRIu64,
             native->cgroups.count ? native->cgroups.groups[0].name : "sandq", made->number);
    LIST_INSERT_HEAD(&native->containers, made, link);

    request_sandbox(native, made, spec, ends[1]);
    made->container.image_env = made->image ? string_list_items(&made->image->env) : NULL;
    *container = &made->container;
    return 0;
}

/* NULL if there can be no spare: a volume or an image may be replaced, and a GPU is leased. */
static char *spare_key(const struct sandbox_spec *spec)
{
    if (!spec->is_stateless || spec->mount_count > 0 || (spec->gpus && *spec->gpus) ||
        strcmp(spec->image, HOST_IMAGE) != 0)
        return NULL;
    const int64_t *limit = spec->limits.of;
    return alloc_printf("%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %d %d %s %s",
                        limit[LIMIT_MEMORY_MIB], limit[LIMIT_CPUS], limit[LIMIT_PIDS], limit[LIMIT_DISK_MIB],
                        spec->shm_mib, spec->writable_root, spec->has_tunnels,
                        spec->tenant ? spec->tenant : "", spec->workdir);
}

static int create(struct runtime *runtime, const struct sandbox_spec *spec, struct container **container,
                  struct error *error)
{
    struct native_runtime *native = (struct native_runtime *)runtime;
    if (check_health(runtime, error) < 0)
        return -error->number;
    AUTO_FREE char *key = spare_key(spec);
    struct container *spare = key ? spares_take(&native->spares, key) : NULL;
    if (spare)
        *container = spare;
    else if (make(native, spec, container, error) < 0)
        return -error->number;
    size_t count = key ? spares_note_request(&native->spares, key) : 0;
    for (; count > 0 && make(native, spec, &spare, &(struct error){0}) == 0; count--)
        spares_add(&native->spares, key, spare);
    return 0;
}

static void send_request(const struct container *container, struct helper_request request)
{
    request.number = ((const struct native_container *)container)->number;
    helper_link_send(((struct native_runtime *)container->runtime)->helper, &request, slice_of(""), -1);
}

static void update(struct container *container, const struct limits *limits, container_updated_fn *updated,
                   void *context)
{
    struct native_container *ours = (struct native_container *)container;
    ours->updated = updated;
    ours->context = context;
    send_request(container, (struct helper_request){REQUEST_UPDATE, .spec.limits = *limits});
}

static void destroy(struct container *container)
{
    struct native_container *ours = (struct native_container *)container;
    send_request(container, (struct helper_request){.kind = REQUEST_DESTROY});
    close(container->channel_fd);
    LIST_REMOVE(ours, link);
    image_close(ours->image);
    free(ours);
}

static void measure_memory(struct runtime *runtime, struct runtime_memory *memory)
{
    struct native_runtime *native = (struct native_runtime *)runtime;
    memory->bound = native->memory_bound;
    memory->host = outer_limits_measure(&native->outer_limits);
    kernel_memory_measure(&native->kernel_memory, memory);
}

static void restrain(struct runtime *runtime, const char *tenant, int64_t total)
{
    const struct native_runtime *native = (struct native_runtime *)runtime;
    /* The helper takes all the kernel's memory for cache. */
    struct helper_request request = {.kind = REQUEST_RESTRAIN,
                                     .restraint.total = total - native->kernel_memory.in_use};
    if (tenant)
        tenant_cgroup_name(*tenant ? tenant : NULL, request.restraint.tenant);
    helper_link_send(native->helper, &request, slice_of(""), -1);
}

static int64_t measure_container_memory(const struct container *container)
{
    return memory_cgroup_held(&((const struct native_runtime *)container->runtime)->cgroups,
                              ((const struct native_container *)container)->cgroup);
}

static bool measure_cpu(const struct container *container, struct cpu_count *count)
{
    return sandbox_cgroup_measure_cpu(&((const struct native_runtime *)container->runtime)->cgroups,
                                      ((const struct native_container *)container)->cgroup, count);
}

static bool is_usable(const void *container)
{
    struct pollfd channel = {.fd = ((const struct container *)container)->channel_fd, .events = POLLRDHUP};
    return poll(&channel, 1, 0) == 0;
}

static void discard(void *container)
{
    destroy(container);
}

static const struct spare_kind native_spare_kind = {MAX_IDLE_MS, is_usable, discard};

static void on_reply(void *context, const struct helper_reply *reply)
{
    struct native_runtime *native = context;
    struct native_container *each;
    LIST_FOREACH (each, &native->containers, link) {
        if (!reply) {
            /* Without the helper nobody can kill the sandbox. This ends the agent, and tells the owner. */
            shutdown(each->container.channel_fd, SHUT_RDWR);
        } else if (each->number == reply->number && each->updated) {
            container_updated_fn *updated = TAKE_PTR(each->updated);
            updated(each->context, reply->failure.number ? &reply->failure : NULL);
            return;
        }
    }
}

static int await_agent(int channel_fd, struct error *error)
{
    CLEANUP(channel_release) struct channel channel = {.read_fd = channel_fd};
    if (fcntl(channel_fd, F_SETFL, 0) < 0)
        return error_errno(error, "cannot wait for the agent");
    struct frame frame;
    int found;
    while ((found = frame_reader_next(&channel.incoming, &frame)) == 0 && channel_fill(&channel) == 0)
        continue;
    if (found <= 0)
        return error_set(error, EPIPE, "the agent did not start");
    if (frame.type != FRAME_READY)
        return error_set(error, EIO, "%.*s", (int)frame.payload.size, frame.payload.data);
    return 0;
}

/* A worker that cannot make sandboxes fails as it starts, rather than on every job. */
static int try_a_sandbox(struct native_runtime *native, const char *image, struct error *error)
{
    const struct limits small = {
        {[LIMIT_MEMORY_MIB] = 16, [LIMIT_CPUS] = 1000, [LIMIT_PIDS] = 1, [LIMIT_DISK_MIB] = 1}};
    struct container *container = NULL;
    create(&native->runtime,
           &(struct sandbox_spec){.limits = small, .workdir = DEFAULT_WORKDIR, .image = image}, &container,
           error);
    if (!container)
        return -error->number;
    int result = await_agent(container->channel_fd, error);
    destroy(container);
    return result;
}

static void close_native(struct runtime *runtime)
{
    struct native_runtime *native = (struct native_runtime *)runtime;
    spares_close(&native->spares);
    kernel_memory_close(&native->kernel_memory);
    helper_link_close(native->helper);
    /* The helper has done this already, unless it died. */
    cgroup_tree_remove(&native->cgroups);
    cgroup_tree_release(&native->cgroups);
    outer_limits_release(&native->outer_limits);
    free(native->image_dir);
    free(native);
}

static struct native_runtime *new_native(struct event_base *base)
{
    struct native_runtime *native = NEW(struct native_runtime);
    cgroup_tree_open(&native->cgroups);
    outer_limits_find(&native->outer_limits, &native->cgroups);
    kernel_memory_open(&native->kernel_memory, base, &native->cgroups);
    native->runtime = (struct runtime){
        .driver = &native_driver,
        .base = base,
        .unenforced = diagnosis_unenforced(&native->cgroups),
        .needs_reports = !cgroup_tree_find(&native->cgroups, CONTROLLER_MEMORY) ||
                         !cgroup_tree_find(&native->cgroups, CONTROLLER_CPUACCT),
    };
    return native;
}

static int start(struct native_runtime *native, const struct settings *settings, struct error *error)
{
    native->image_dir = image_dir_path(settings);
    spares_open(&native->spares, native->runtime.base, &native_spare_kind, (size_t)settings->prewarm);
    native->memory_bound = memory_bound_of(settings->memory_mib, outer_limits_least(&native->outer_limits));
    if (memory_cgroup_set_bound(&native->cgroups, native->memory_bound, error) < 0 ||
        helper_link_open(native->runtime.base, &native->cgroups, settings, native->memory_bound, on_reply,
                         native, &native->helper, error) < 0)
        return -error->number;
    return try_a_sandbox(native, settings->image ?: HOST_IMAGE, error);
}

static int open_native(struct event_base *base, const struct settings *settings, struct runtime **runtime,
                       struct error *error)
{
    struct native_runtime *native = new_native(base);
    if ((!settings->allow_unenforced && diagnosis_require_limits(&native->cgroups, error) < 0) ||
        start(native, settings, error) < 0) {
        close_native(&native->runtime);
        return error_wrap(error, "cannot run sandboxes (`sandq-worker doctor` tells how to mend that)");
    }
    *runtime = &native->runtime;
    return 0;
}

static bool doctor(const struct settings *settings, FILE *out)
{
    struct native_runtime *native = new_native(alloc_checked(event_base_new()));
    struct event_base *base = native->runtime.base;
    struct error failure;
    bool isolates = start(native, settings, &failure) == 0;
    bool healthy = isolates && !native->runtime.unenforced;
    diagnosis_print(&native->cgroups, isolates ? NULL : &failure, out);
    close_native(&native->runtime);
    event_base_free(base);
    return healthy;
}

static bool has_program(const struct runtime *runtime, const char *program)
{
    if (strcmp(runtime->default_image, HOST_IMAGE) == 0)
        return host_image_has_program(program);
    struct error ignored;
    CLEANUP(image_close_at) struct image *image = NULL;
    const char *image_dir = ((const struct native_runtime *)runtime)->image_dir;
    return image_open(image_dir, runtime->default_image, &image, &ignored) == 0 &&
           image_has_program(image, program);
}

static void list_images(struct runtime *runtime, struct string_list *images)
{
    string_list_add(images, HOST_IMAGE);
    image_list(((struct native_runtime *)runtime)->image_dir, images);
}

const struct runtime_driver native_driver = {
    .default_image = HOST_IMAGE,
    .open = open_native,
    .close = close_native,
    .check_health = check_health,
    .has_program = has_program,
    .list_images = list_images,
    .doctor = doctor,
    .create = create,
    .update = update,
    .destroy = destroy,
    .measure_memory = measure_memory,
    .restrain = restrain,
    .measure_container_memory = measure_container_memory,
    .measure_cpu = measure_cpu,
};
