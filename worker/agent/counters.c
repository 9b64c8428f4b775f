#include "worker/agent/counters.h"

#include "worker/agent/grants.h"
#include "worker/channel/messages.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TEXT_SIZE = 2048, /* every key that is read comes well before this */
};

int64_t counter_find(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = text; *line;) {
        if (strncmp(line, key, length) == 0 && line[length] == ' ')
            return strtoll(line + length, NULL, 10);
        line = strchrnul(line, '\n');
        line += *line == '\n';
    }
    return CHANNEL_NO_VALUE;
}

static int64_t find_either(const char *text, const char *v2_key, const char *v1_key)
{
    int64_t value = counter_find(text, v2_key);
    return value != CHANNEL_NO_VALUE ? value : counter_find(text, v1_key);
}

static const char *read_text(enum agent_fd fd, char text[TEXT_SIZE])
{
    ssize_t got = granted(fd) ? pread(fd, text, TEXT_SIZE - 1, 0) : 0;
    text[got > 0 ? got : 0] = '\0';
    return text;
}

static int64_t read_number(enum agent_fd fd)
{
    char text[TEXT_SIZE];
    return *read_text(fd, text) ? strtoll(text, NULL, 10) : CHANNEL_NO_VALUE;
}

int64_t counters_cpu_us(void)
{
    if (granted(AGENT_FD_CPU_USAGE))
        return read_number(AGENT_FD_CPU_USAGE) / 1000;
    char text[TEXT_SIZE];
    return counter_find(read_text(AGENT_FD_CPU_STAT, text), "usage_usec");
}

struct cpu_split counters_cpu_split(void)
{
    char text[TEXT_SIZE];
    read_text(AGENT_FD_CPU_STAT, text);
    return (struct cpu_split){find_either(text, "user_usec", "user"),
                              find_either(text, "system_usec", "system")};
}

struct memory_counters counters_memory(void)
{
    char text[TEXT_SIZE];
    read_text(AGENT_FD_MEMORY_STAT, text);
    return (struct memory_counters){
        .anonymous = find_either(text, "anon", "rss"),
        .cache = find_either(text, "file", "cache"),
        .shared = counter_find(text, "shmem"),
    };
}

int64_t counters_oom_kills(void)
{
    char text[TEXT_SIZE];
    return counter_find(read_text(AGENT_FD_MEMORY_EVENTS, text), "oom_kill");
}

int64_t counters_peak(void)
{
    return read_number(AGENT_FD_MEMORY_PEAK);
}

void counters_reset_peak(void)
{
    if (granted(AGENT_FD_MEMORY_PEAK))
        (void)!pwrite(AGENT_FD_MEMORY_PEAK, "0", 1, 0);
}
