#include "worker/guest/agent/usage/usage_sample.h"

#include "worker/guest/agent/files/stdin_file.h"
#include "worker/guest/agent/usage/counters.h"
#include "worker/guest/channel/launch.h"
#include "worker/guest/channel/messages.h"

#include <sys/param.h>
#include <sys/statfs.h>

enum {
    MAX_PARTS = 8,
};

static int parts[MAX_PARTS];
static size_t part_count;

bool disk_add_part(int fd)
{
    if (part_count == MAX_PARTS)
        return false;
    parts[part_count++] = fd;
    return true;
}

static void add_use(struct disk_use *use, const struct statfs *part)
{
    use->bytes += (int64_t)(part->f_blocks - part->f_bfree) * part->f_bsize;
    use->inodes += (int64_t)(part->f_files - part->f_ffree);
    /* A file system reports a total of 0 for what it does not bound. */
    if (part->f_files > 0 && part->f_ffree == 0)
        use->free_bytes = 0;
    else if (part->f_blocks > 0)
        use->free_bytes = MIN(use->free_bytes, (int64_t)part->f_bavail * part->f_bsize);
}

struct disk_use disk_measure(void)
{
    struct disk_use use = {.free_bytes = INT64_MAX};
    struct statfs part;
    if (part_count == 0 && statfs(AGENT_DISK_DIR, &part) == 0)
        add_use(&use, &part);
    for (size_t i = 0; i < part_count; i++)
        if (fstatfs(parts[i], &part) == 0)
            add_use(&use, &part);
    return use;
}

struct usage_sample usage_sample_take(int64_t last_disk_bytes)
{
    struct disk_use before = disk_measure();
    struct memory_counters memory = counters_memory();
    struct disk_use after = disk_measure();

    struct usage_sample sample = {
        .memory = CHANNEL_NO_VALUE,
        .disk_bytes = MAX(before.bytes, after.bytes),
        .disk_free_bytes = MIN(before.free_bytes, after.free_bytes),
        .disk_inodes = after.inodes,
    };
    if (memory.anonymous == CHANNEL_NO_VALUE)
        return sample;
    int64_t input_bytes = counters_include_agent() ? stdin_file_bytes() : 0;
    /* The counters lag, and a file that was just removed must not pass for shared memory. */
    sample.off_disk = MAX(memory.shared - input_bytes - MAX(sample.disk_bytes, last_disk_bytes), 0);
    sample.memory = memory.anonymous + sample.off_disk;
    sample.files = memory.cache + after.inodes * DISK_INODE_BYTES;
    return sample;
}
