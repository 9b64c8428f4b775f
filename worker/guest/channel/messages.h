/*
 * What the worker and the agent say to each other.
 *
 * Stream 0 is the sandbox itself. Every other stream is one subprocess, a process tree that runs as the
 * sandbox's user: a program, or a file operation built into the agent. The worker numbers them.
 *
 *   worker:  STRINGS...  CODE...  START  INPUT...  INPUT_END    (KILL)
 *   agent:                               STDOUT... STDERR...    (SKIPPED, then that stream's tail)  ENDED
 *
 * The worker may send INPUT_WINDOW_BYTES of input, and then as much as it is given INPUT_CREDIT for.
 *
 * One subprocess at a time is in the foreground. Those in the background also have:
 *
 *   worker:           CONTROL...  SIGNAL...  WINDOW...  WATCH           UNWATCH
 *   agent:   STARTED  CONTROL...  CONTROL_CREDIT...            (ALARM)           MEASURED
 *
 * A watch measures a background subprocess, from WATCH to UNWATCH, as a job is measured.
 *
 * From the first subprocess with SUBPROCESS_WANTS_REPORTS on, the agent sends USAGE whenever that has
 * changed.
 *
 * The agent ignores frames for a stream that has ended, since they may have crossed its ENDED.
 *
 * A tunnel is one TCP connection that a subprocess made to the proxy's port. Tunnels have frame types and
 * stream numbers of their own: LISTEN's stream is the first of the TUNNEL_MAX_COUNT that the agent may use.
 *
 *   worker:  LISTEN        DATA... CREDIT... END  CLOSE    UNLISTEN
 *   agent:           OPEN  DATA... CREDIT... END  (RESET)
 *
 * Each side may send TUNNEL_WINDOW_BYTES, and then as much as it is given CREDIT for. CLOSE is always a
 * tunnel's last frame, after which its number is free again; frames that crossed it are ignored.
 *
 * An inbound tunnel is a connection that the worker asks for, to a port of the sandbox. Its stream has
 * INBOUND_STREAM_BIT. RESET says that nothing listens there, and CLOSE drops what the socket has not taken.
 *
 *   worker:  CONNECT  DATA... CREDIT... END  CLOSE
 *   agent:            DATA... CREDIT... END  (RESET)
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum frame_type {
    /* To the agent. */
    FRAME_STRINGS = 1, /* each ends in a NUL: the folder to start in, the code's name, arguments, variables */
    FRAME_CODE,
    FRAME_START, /* struct subprocess_start */
    FRAME_INPUT,
    FRAME_INPUT_END,
    FRAME_KILL,
    FRAME_RESIZE_DISK, /* struct disk_size */
    FRAME_TRY_MEMORY,  /* an int64_t. RESIZED says whether what is in use would fit in those bytes */
    FRAME_CONTROL,     /* in both directions */
    FRAME_SIGNAL,      /* struct subprocess_signal */
    FRAME_WINDOW,      /* struct window_size */
    FRAME_WATCH,       /* struct subprocess_limits */
    FRAME_UNWATCH,
    FRAME_OUTPUT_CREDIT, /* struct output_span: how much more a subprocess with an `output_window` may send */

    /* To the worker. */
    FRAME_READY,
    FRAME_BAD_WORKDIR, /* the reason, as text; the last frame */
    FRAME_BAD_VOLUME,  /* likewise */
    FRAME_NO_IMAGE,    /* likewise */
    FRAME_FATAL,       /* likewise */
    FRAME_HOST_MOUNTS, /* the last frame: paths that end in a NUL, a folder's with a slash before that */
    FRAME_STDOUT,
    FRAME_STDERR,
    FRAME_SKIPPED,        /* struct output_span */
    FRAME_ENDED,          /* struct subprocess_end */
    FRAME_RESIZED,        /* an int32_t: 0 or an errno */
    FRAME_INPUT_CREDIT,   /* a uint32_t: bytes that have been passed on, or dropped */
    FRAME_CONTROL_CREDIT, /* likewise */
    FRAME_STARTED,        /* an int32_t: the pid */
    FRAME_ALARM,          /* a uint32_t: END_TIMEOUT or END_CPU_TIME */
    FRAME_MEASURED,       /* struct subprocess_usage */

    /* Within the standard output of SUBPROCESS_COLLECT. */
    FRAME_FILE_PATH,
    FRAME_FILE_DATA,
    FRAME_FILE_END,

    /* Tunnels. */
    FRAME_LISTEN,
    FRAME_UNLISTEN,       /* also drops every tunnel */
    FRAME_CANNOT_LISTEN,  /* an int32_t: the errno */
    FRAME_TUNNEL_CONNECT, /* a uint32_t: the port */
    FRAME_TUNNEL_OPEN,
    FRAME_TUNNEL_DATA,
    FRAME_TUNNEL_CREDIT, /* a uint32_t: bytes that have been passed on */
    FRAME_TUNNEL_END,    /* no more data in this direction */
    FRAME_TUNNEL_RESET,  /* the subprocess's end of the connection is gone */
    FRAME_TUNNEL_CLOSE,

    FRAME_USAGE, /* to the worker: struct sandbox_usage */
};

enum {
    STREAM_SANDBOX = 0,
    CHANNEL_TAIL_BYTES = 4096,
    CHANNEL_NO_VALUE = -1, /* for a limit, none; for a measure, unknown */
    INPUT_WINDOW_BYTES = 262144,
    SUBPROCESS_MAX_BACKGROUND = 96,
    SUBPROCESS_CONTROL_FD = 3,
};

enum {
    PROXY_PORT = 61080, /* on 127.0.0.1; above the ports that the kernel hands out */
    TUNNEL_MAX_COUNT = 64,
    TUNNEL_WINDOW_BYTES = 65536,
    INBOUND_MAX_COUNT = 128,
};

#define INBOUND_STREAM_BIT 0x80000000U

static inline bool frame_is_for_tunnels(uint32_t type)
{
    return type >= FRAME_LISTEN && type <= FRAME_TUNNEL_CLOSE;
}

static inline bool frame_is_inbound(uint32_t type, uint32_t stream)
{
    return frame_is_for_tunnels(type) && (stream & INBOUND_STREAM_BIT);
}

enum subprocess_kind {
    SUBPROCESS_PROGRAM,
    SUBPROCESS_COLLECT, /* arguments: the globs */
    SUBPROCESS_FILE_OP,
    SUBPROCESS_BUNDLE, /* keeps the agent's rights */
    SUBPROCESS_KIND_COUNT,
};

struct window_size {
    uint16_t columns, rows;
};

enum signal_reach {
    REACH_TREE,
    REACH_MAIN,
    REACH_SINCE_WATCH, /* those of the tree that were not there when the last watch began */
};

struct subprocess_signal {
    int32_t number;
    uint32_t reach;
};

struct subprocess_limits {
    int64_t timeout_ms;
    int64_t cpu_ms;
    int64_t memory_bytes; /* of the whole sandbox; the last value holds for the background */
};

enum subprocess_flag {
    SUBPROCESS_IN_BACKGROUND = 1 << 0,
    SUBPROCESS_HAS_CONTROL = 1 << 1,
    SUBPROCESS_IS_PACED = 1 << 2,       /* its output is read no faster than a worker can afford */
    SUBPROCESS_OWNS_TUNNELS = 1 << 3,   /* each OPEN of its connections holds its stream, a uint32_t */
    SUBPROCESS_HAS_STDIN_FILE = 1 << 4, /* foreground only: starts at INPUT_END, from a file */
    SUBPROCESS_STARTS_PYTHON = 1 << 5,  /* it gets Python's startup file, and an output ring */
    SUBPROCESS_STARTS_BASH = 1 << 6,    /* it gets Bash's startup file */
    SUBPROCESS_WANTS_REPORTS = 1 << 7,  /* the worker cannot measure this sandbox by itself */
};

struct subprocess_start {
    uint32_t kind;
    uint32_t argument_count;
    uint32_t flags;
    struct window_size terminal; /* zeroed for pipes */
    int64_t timeout_ms;
    int64_t cpu_ms;
    int64_t memory_bytes;
    int64_t pids;          /* of the whole sandbox. The agent enforces it under gVisor */
    int64_t output_window; /* 0, or what a stream may send before it waits for OUTPUT_CREDIT */
    int64_t output_bytes;  /* past it, only a stream's size and its last CHANNEL_TAIL_BYTES are sent */
};

enum end_reason {
    END_EXITED,
    END_TIMEOUT,
    END_CPU_TIME,
    END_MEMORY,
    END_KILLED,      /* by FRAME_KILL */
    END_BAD_CWD,     /* this and the next come with an errno */
    END_NOT_STARTED, /* the agent's failure, not the subprocess's */
    END_REASON_COUNT,
};

/* The limits that refused a subprocess something while it was measured. */
enum reached_limit {
    REACHED_PIDS = 1 << 0,
    REACHED_DISK = 1 << 1,
    REACHED_DISK_PERHAPS = 1 << 2, /* the disk was full already, or may have been between two samples */
};

struct subprocess_usage {
    int64_t wall_us;
    int64_t cpu_user_us;
    int64_t cpu_system_us;
    int64_t memory_peak_bytes;
    int64_t read_bytes;
    int64_t write_bytes;
    uint64_t reached_limits; /* enum reached_limit */
};

struct subprocess_end {
    uint32_t end_reason;
    int32_t error_number;
    int32_t exit_code; /* -1 after a signal. A file operation exits with its errno */
    int32_t signal;
    struct subprocess_usage usage;
};

/* The CPU time of all the subprocesses so far. */
struct cpu_count {
    int64_t total_us;
    int64_t user, system; /* in some unit: only their ratio means anything */
};

struct sandbox_usage {
    int64_t memory_bytes; /* with the disk and the stdin file */
    struct cpu_count cpu;
};

struct output_span {
    uint64_t type; /* FRAME_STDOUT or FRAME_STDERR */
    uint64_t size;
};

struct disk_size {
    int64_t bytes;
    int64_t inodes;
};
