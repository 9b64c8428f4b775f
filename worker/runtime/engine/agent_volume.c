/*
 * The API reaches a volume only through a container, so the files go in through an installer, which never
 * runs. It mounts the volume at a random path, since an engine fills an empty volume from the image.
 */
#include "worker/runtime/engine/agent_volume.h"

#include "common/alloc/alloc.h"
#include "worker/runtime/driver/seccomp.h"
#include "worker/runtime/driver/spec.h"

#include <archive.h>
#include <archive_entry.h>

#define LAST_FILE "complete"

enum {
    MAX_BPF_BYTES = 32768,
};

extern const char agent_program[];
extern const size_t agent_program_size;

static const char *const texts[][2] = {
    {"passwd", SANDBOX_PASSWD_FILE},
    {"group", SANDBOX_GROUP_FILE},
    {"hosts", SANDBOX_HOSTS_FILE},
    {EMPTY_FILE, ""},
    {LAST_FILE, ""},
};

DEFINE_CLEANUP(struct archive *, archive_write_free)
DEFINE_CLEANUP(struct archive_entry *, archive_entry_free)

static la_ssize_t append(UNUSED struct archive *archive, void *tar, const void *data, size_t size)
{
    buffer_append(tar, data, size);
    return (la_ssize_t)size;
}

static void add_file(struct archive *archive, const char *name, mode_t mode, struct slice content)
{
    CLEANUP(archive_entry_free_at) struct archive_entry *entry = alloc_checked(archive_entry_new());
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | mode);
    archive_entry_set_size(entry, (la_int64_t)content.size);
    alloc_require(archive_write_header(archive, entry) == ARCHIVE_OK &&
                  archive_write_data(archive, content.data, content.size) == (la_ssize_t)content.size);
}

static int add_seccomp(struct archive *archive, const char *name, enum seccomp_layer layer,
                       struct error *error)
{
    AUTO_CLOSE int fd = seccomp_export_layer(layer, error);
    if (fd < 0)
        return -error->number;
    char program[MAX_BPF_BYTES];
    ssize_t size = pread(fd, program, sizeof program, 0);
    if (size < 0)
        return error_errno(error, "cannot read the seccomp filter");
    add_file(archive, name, 0444, (struct slice){program, (size_t)size});
    return 0;
}

/* The same build always makes the same bytes. */
static int build_tar(struct buffer *tar, struct error *error)
{
    CLEANUP(archive_write_free_at) struct archive *archive = alloc_checked(archive_write_new());
    alloc_require(archive_write_set_format_ustar(archive) == ARCHIVE_OK &&
                  archive_write_open(archive, tar, NULL, append, NULL) == ARCHIVE_OK);
    add_file(archive, AGENT_PROGRAM_FILE, 0555, (struct slice){agent_program, agent_program_size});
    if (add_seccomp(archive, AGENT_ALLOW_LIST_FILE, SECCOMP_ALLOW_LIST, error) < 0 ||
        add_seccomp(archive, SECCOMP_FILE, SECCOMP_SUBPROCESS, error) < 0 ||
        add_seccomp(archive, VOLUME_SECCOMP_FILE, SECCOMP_VOLUME_SUBPROCESS, error) < 0)
        return -error->number;
    for (int count = 1; count <= MAX_LISTED_CPUS; count++) {
        AUTO_FREE char *name = alloc_printf(CPU_LIST_FILE, count), *range = alloc_printf("0-%d\n", count - 1);
        add_file(archive, name, 0444, slice_of(range));
    }
    for (size_t i = 0; i < LENGTH_OF(texts); i++)
        add_file(archive, texts[i][0], 0444, slice_of(texts[i][1]));
    alloc_require(archive_write_close(archive) == ARCHIVE_OK && !tar->failed);
    return 0;
}

int agent_volume_open(struct agent_volume *volume, struct container_tracker *tracker, struct error *error)
{
    *volume = (struct agent_volume){.tracker = tracker};
    if (build_tar(&volume->tar, error) < 0)
        return -error->number;
    char digest[SHA256_TEXT_SIZE];
    sha256_text(buffer_slice(&volume->tar), digest);
    volume->name = alloc_printf("sandq-agent-%.32s", digest);
    return 0;
}

void agent_volume_close(struct agent_volume *volume)
{
    api_cancel(&volume->call);
    tracked_release(TAKE_PTR(volume->installer));
    buffer_release(&volume->tar);
    free(TAKE_PTR(volume->name));
    json_decref(TAKE_PTR(volume->masked_paths));
    agent_volume_invalidate(volume);
}

void agent_volume_invalidate(struct agent_volume *volume)
{
    free(TAKE_PTR(volume->host_dir));
}

static void finish(struct agent_volume *volume, const struct error *failure)
{
    tracked_release(TAKE_PTR(volume->installer));
    waiters_wake(&volume->waiters, failure);
}

static void on_located(void *context, const struct api_reply *reply)
{
    struct agent_volume *volume = context;
    const char *host_dir = json_member_string(reply->json, "Mountpoint");
    volume->host_dir = host_dir ? alloc_string(host_dir) : NULL;
    finish(volume, host_dir ? NULL : reply->failure ?: &(struct error){EPROTO, "the volume has no folder"});
}

static void on_filled(void *context, const struct api_reply *reply)
{
    struct agent_volume *volume = context;
    if (reply->failure)
        finish(volume, reply->failure);
    else
        api_call(volume->tracker->api, &volume->call, NULL, on_located, volume, "/volumes/%s", volume->name);
}

static void on_looked(void *context, const struct api_reply *reply)
{
    struct agent_volume *volume = context;
    const char *installer = tracked_name(volume->installer);
    if (reply->status == HTTP_NOT_FOUND)
        api_call(volume->tracker->api, &volume->call,
                 &(struct call_spec){"PUT", .tar = buffer_slice(&volume->tar)}, on_filled, volume,
                 "/containers/%s/archive?path=/%s", installer, installer);
    else
        on_filled(volume, reply);
}

static void look_for_files(struct agent_volume *volume)
{
    const char *installer = tracked_name(volume->installer);
    api_call(volume->tracker->api, &volume->call, &(struct call_spec){.method = "HEAD"}, on_looked, volume,
             "/containers/%s/archive?path=/%s/" LAST_FILE, installer, installer);
}

static void on_installer_inspected(void *context, const struct api_reply *reply)
{
    struct agent_volume *volume = context;
    volume->masked_paths = json_incref(json_member(json_member(reply->json, "HostConfig"), "MaskedPaths"));
    if (json_array_size(volume->masked_paths) > 0)
        look_for_files(volume);
    else
        finish(volume,
               reply->failure ?: &(struct error){EPROTO, "the engine does not say which paths it masks"});
}

/* Podman adds our masked paths to its defaults. Docker replaces its defaults, so they are read here. */
static void on_installer_created(void *context, const struct api_reply *reply)
{
    struct agent_volume *volume = context;
    json_decref(TAKE_PTR(volume->masked_paths));
    if (reply->failure)
        finish(volume, reply->failure);
    else if (volume->tracker->api->is_podman)
        look_for_files(volume);
    else
        api_call(volume->tracker->api, &volume->call, NULL, on_installer_inspected, volume,
                 "/containers/%s/json", tracked_name(volume->installer));
}

void agent_volume_await(struct agent_volume *volume, const char *image, struct waiter *waiter,
                        woken_fn *woken, void *context)
{
    waiters_add(&volume->waiters, waiter, woken, context);
    if (volume->installer)
        return;
    agent_volume_invalidate(volume);
    volume->installer = tracked_new(volume->tracker);
    AUTO_JSON json_t *config = alloc_checked(
        json_pack("{ss ss ss ss s[s] s{ss s[o]}}", "Image", image, "StopSignal", "SIGKILL", "WorkingDir", "/",
                  "User", "0:0", "Entrypoint", "/never-runs", "HostConfig", "NetworkMode", "none", "Binds",
                  json_sprintf("%s:/%s:rw", volume->name, tracked_name(volume->installer))));
    tracked_create(volume->installer, config, on_installer_created, volume);
}
