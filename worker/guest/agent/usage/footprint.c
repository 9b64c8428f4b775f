#include "worker/guest/agent/usage/footprint.h"

#include "worker/guest/agent/files/stdin_file.h"
#include "worker/guest/agent/usage/counters.h"
#include "worker/guest/agent/usage/disk.h"
#include "worker/guest/channel/launch.h"
#include "worker/guest/channel/messages.h"

#include <sys/param.h>

struct footprint footprint_take(int64_t last_disk_bytes)
{
    struct disk_use before = disk_measure();
    struct memory_counters memory = counters_memory();
    struct disk_use after = disk_measure();

    struct footprint footprint = {
        .memory = CHANNEL_NO_VALUE,
        .disk_bytes = MAX(before.bytes, after.bytes),
        .disk_free_bytes = MIN(before.free_bytes, after.free_bytes),
    };
    if (memory.anonymous == CHANNEL_NO_VALUE)
        return footprint;
    int64_t input_bytes = counters_include_agent() ? stdin_file_bytes() : 0;
    /* The counters lag, and a file that was just removed must not pass for shared memory. */
    footprint.off_disk = MAX(memory.shared - input_bytes - MAX(footprint.disk_bytes, last_disk_bytes), 0);
    footprint.memory = memory.anonymous + footprint.off_disk;
    footprint.files = memory.cache + after.inodes * DISK_INODE_BYTES;
    return footprint;
}
