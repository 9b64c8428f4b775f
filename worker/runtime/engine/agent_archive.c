#include "worker/runtime/engine/agent_archive.h"

#include "common/alloc/alloc.h"
#include "worker/guest/channel/launch.h"
#include "worker/runtime/driver/seccomp.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdio.h>

enum {
    MAX_FILTER_BYTES = 32768,
};

extern const char agent_program[];
extern const size_t agent_program_size;

_Static_assert(SANDBOX_UID == 1000, "as passwd and group below have it");

static const char *const texts[][2] = {
    {"passwd", "root:x:0:0::/root:/bin/sh\n" SANDBOX_USER ":x:1000:1000::" SANDBOX_HOME ":/bin/sh\n"
               "nobody:x:65534:65534::/nonexistent:/bin/false\n"},
    {"group", "root:x:0:\n" SANDBOX_USER ":x:1000:\nnogroup:x:65534:\n"},
    {"hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 sandbox\n"},
    {KIT_EMPTY_FILE, ""},
    {KIT_LAST_FILE, ""},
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

static int add_filter(struct archive *archive, const char *name, int (*export)(int *, struct error *),
                      struct error *error)
{
    AUTO_CLOSE int fd = -1;
    if (export(&fd, error) < 0)
        return -error->number;
    char program[MAX_FILTER_BYTES];
    ssize_t size = pread(fd, program, sizeof program, 0);
    if (size < 0)
        return error_errno(error, "cannot read the seccomp filter");
    add_file(archive, name, 0444, (struct slice){program, (size_t)size});
    return 0;
}

int kit_archive_build(struct buffer *tar, struct error *error)
{
    CLEANUP(archive_write_free_at) struct archive *archive = alloc_checked(archive_write_new());
    alloc_require(archive_write_set_format_ustar(archive) == ARCHIVE_OK &&
                  archive_write_open(archive, tar, NULL, append, NULL) == ARCHIVE_OK);
    add_file(archive, AGENT_PROGRAM_FILE, 0555, (struct slice){agent_program, agent_program_size});
    if (add_filter(archive, AGENT_ALLOW_LIST_FILE, filter_export_allow_list, error) < 0 ||
        add_filter(archive, KIT_SUBPROCESS_FILTER, filter_export_for_subprocesses, error) < 0 ||
        add_filter(archive, KIT_VOLUME_SUBPROCESS_FILTER, filter_export_for_volume_subprocesses, error) < 0)
        return -error->number;
    for (int count = 1; count <= KIT_MAX_CPUS; count++) {
        AUTO_FREE char *name = alloc_printf(KIT_CPUS_FILE, count), *range = alloc_printf("0-%d\n", count - 1);
        add_file(archive, name, 0444, slice_of(range));
    }
    for (size_t i = 0; i < LENGTH_OF(texts); i++)
        add_file(archive, texts[i][0], 0444, slice_of(texts[i][1]));
    alloc_require(archive_write_close(archive) == ARCHIVE_OK && !tar->failed);
    return 0;
}
