/*
 * How a runtime starts the agent: as PID 1, with the channel on its standard input and output, and either as
 * SANDBOX_UID or as root with the right to become that.
 */
#pragma once

#define AGENT_CODE_DIR "/run/sandq"
#define AGENT_DISK_DIR "/tmp"   /* some place on the sandbox's disk */
#define AGENT_BUNDLE_DIR "/mnt" /* in a session, a tmpfs that only the agent can change */
#define AGENT_CPUS_FILE "/sys/devices/system/cpu/online" /* libc counts the CPUs from it */

/*
 * An engine cannot hand over descriptors or look into a volume, so there the agent is given arguments and
 * sets the rest up itself. They come in pairs of a word and a value.
 */
#define AGENT_ARG_DISK "--disk"           /* a tmpfs that is to be the user's */
#define AGENT_ARG_BUNDLES "--bundles"     /* AGENT_BUNDLE_DIR, if it is mounted */
#define AGENT_ARG_MOUNT "--mount"         /* where a volume is */
#define AGENT_ARG_SUBPATH "--subpath"     /* the part of a volume that the mount before it must be */
#define AGENT_ARG_OWN "--own"             /* the folder described below */
#define AGENT_ARG_FILTER "--filter"       /* the agent volume's file for AGENT_FD_FILTER */
#define AGENT_ARG_UNMETERED "--unmetered" /* any value: go on without the cgroup's counters */
#define AGENT_ARG_GVISOR "--gvisor"       /* any value: the kernel is gVisor's */
#define AGENT_ARG_PODMAN "--podman"       /* any value: look for what mounts.conf has added */
#define AGENT_ARG_MASK "--mask"           /* where something empty is mounted in place of such an addition */
#define AGENT_ARG_WORKDIR "--workdir"
#define AGENT_ARG_MODE "--mode" /* one of these: */
#define AGENT_MODE_READ_ONLY "read-only"
#define AGENT_MODE_WRITABLE "writable"
#define AGENT_MODE_CHECK "check" /* nothing is mounted yet: only check the paths, and make the subpaths */

/*
 * The agent's own folder has a random name. An engine follows links on the way to a mount point, so one in an
 * image or a volume could otherwise put a job's files in the agent's place.
 */
#define AGENT_OWN_FILES "files"
#define AGENT_OWN_VOLUMES "volumes" /* the whole volume of each subpath: 0, 1, ... */
#define AGENT_OWN_CGROUPS "cgroups" /* under gVisor, the host's hierarchies with these two controllers: */
#define AGENT_CGROUP_CPU "cpuacct"
#define AGENT_CGROUP_MEMORY "memory"
#define AGENT_PROGRAM_FILE "sandq-agent"
#define AGENT_ALLOW_LIST_FILE "allow-list.bpf"

#define SANDBOX_USER "sandbox"
#define SANDBOX_HOME "/home/sandbox"
#define SANDBOX_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* What /etc says in the host image and in imported ones. */
#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_HOSTS_FILE "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " SANDBOX_HOSTNAME "\n"
#define SANDBOX_PASSWD_LINE SANDBOX_USER ":x:1000:1000::" SANDBOX_HOME ":/bin/sh\n"
#define SANDBOX_GROUP_LINE SANDBOX_USER ":x:1000:\n"

enum {
    SANDBOX_UID = 1000, /* also its group */
    /* Kernel memory for a file on a tmpfs: its inode, its directory entry and a long name. */
    DISK_INODE_BYTES = 1536,
    GVISOR_OWN_BYTES = 256 << 20, /* what gVisor's kernel may use before that counts toward memory_mib */
    AGENT_MAX_JOIN_FDS = 4,
};

/* The descriptors that the agent may inherit from its runtime. It does without any that is closed. */
enum agent_fd {
    AGENT_FD_CODE_DIR = 3, /* a writable way into AGENT_CODE_DIR, which subprocesses see read-only */
    AGENT_FD_FILTER,       /* a seccomp program for every subprocess */
    AGENT_FD_WARM,         /* the template socket (see template_socket.h) */

    /* The cgroups that subprocesses run in. The agent stays outside them, except on an engine. */
    AGENT_FD_CGROUP,                                         /* v2: the folder */
    AGENT_FD_JOIN,                                           /* v1: the `tasks` file of each hierarchy */
    AGENT_FD_CPU_USAGE = AGENT_FD_JOIN + AGENT_MAX_JOIN_FDS, /* v1: cpuacct.usage */
    AGENT_FD_CPU_STAT,                                       /* cpu.stat or cpuacct.stat */
    AGENT_FD_MEMORY_STAT,
    AGENT_FD_MEMORY_PEAK,   /* memory.peak or memory.max_usage_in_bytes */
    AGENT_FD_MEMORY_EVENTS, /* memory.events or memory.oom_control */
    AGENT_FD_PIDS_EVENTS,
    AGENT_FD_END,
};
