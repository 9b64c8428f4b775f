#include "worker/runtime/driver/seccomp.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

extern const char native_syscalls[];

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

enum {
    OPTIMIZE_AS_TREE = 2,
};

/*
 * The calls that only the set-up may make, with the errno that a subprocess gets. On ENOSYS a program falls
 * back to an older call. libc does so from clone3, whose flags seccomp cannot see.
 */
static const struct {
    int number, error;
} setup_calls[] = {
    {SCMP_SYS(clone3), ENOSYS},       {SCMP_SYS(mount), EPERM},       {SCMP_SYS(mount_setattr), ENOSYS},
    {SCMP_SYS(move_mount), ENOSYS},   {SCMP_SYS(open_tree), ENOSYS},  {SCMP_SYS(pivot_root), EPERM},
    {SCMP_SYS(setdomainname), EPERM}, {SCMP_SYS(sethostname), EPERM}, {SCMP_SYS(setns), ENOSYS},
    {SCMP_SYS(umount2), EPERM},       {SCMP_SYS(unshare), EPERM},
};

static int allow_listed(scmp_filter_ctx filter)
{
    AUTO_FREE char *text = alloc_string(native_syscalls);
    int result = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        for (char *name; line && *line != '#' && result == 0 && (name = strsep(&line, " "));) {
            int number = *name ? seccomp_syscall_resolve_name(name) : -1;
            if (number >= 0)
                result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
        }
    }
    for (size_t i = 0; result == 0 && i < LENGTH_OF(setup_calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, setup_calls[i].number, 0);
    return result;
}

/* Other families are rarely needed and a large part of the kernel, and VSOCK ignores network namespaces. */
static int allow_sockets(scmp_filter_ctx filter)
{
    static const int families[] = {AF_UNIX, AF_INET, AF_INET6};
    int result =
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1, SCMP_A0(SCMP_CMP_EQ, AF_UNIX));
    for (size_t i = 0; result == 0 && i < LENGTH_OF(families); i++)
        result =
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_EQ, families[i]));
    if (result < 0)
        return result;
    /* getaddrinfo() lists the interfaces over a routing socket. */
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2, SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                            SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE));
}

static int deny_setup(scmp_filter_ctx filter)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < LENGTH_OF(setup_calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(setup_calls[i].error), setup_calls[i].number, 0);
    if (result < 0)
        return result;

    /* Every other kind of namespace takes a capability, which only a new user namespace would give. */
    result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                              SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER));
    if (result < 0)
        return result;

    /* Only prlimit could change the agent with just its uid. Linux reads 32 bits of a pid. */
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(prlimit64), 1,
                            SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, 1));
}

/* The calls that set a file's mode, and which of their arguments hold the mode and open()'s flags. */
static const struct mode_call {
    const char *name;
    unsigned mode_at, flags_at;
} mode_calls[] = {
    {"chmod", 1, 0}, {"fchmod", 1, 0},  {"fchmodat", 2, 0}, {"fchmodat2", 2, 0}, {"creat", 1, 0},
    {"mknod", 1, 0}, {"mknodat", 2, 0}, {"open", 2, 1},     {"openat", 3, 2},
};

static int deny_mode_bit(scmp_filter_ctx filter, const struct mode_call *call, mode_t bit)
{
    static const unsigned creating[] = {O_CREAT, O_TMPFILE};
    /* A call that this libseccomp cannot name is not on the allow list either. */
    int number = seccomp_syscall_resolve_name(call->name), result = 0;
    if (number < 0)
        return 0;
    const struct scmp_arg_cmp has_bit = SCMP_CMP(call->mode_at, SCMP_CMP_MASKED_EQ, bit, bit);
    if (!call->flags_at)
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), number, 1, has_bit);
    for (size_t i = 0; result == 0 && i < LENGTH_OF(creating); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), number, 2, has_bit,
                                  SCMP_CMP(call->flags_at, SCMP_CMP_MASKED_EQ, creating[i], creating[i]));
    return result;
}

/* A volume is nosuid in the sandbox, but not on the host, where its files are its owner's. */
static int deny_setuid(scmp_filter_ctx filter)
{
    /* seccomp cannot see the mode that openat2 is given. */
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0);
    for (size_t i = 0; result == 0 && i < LENGTH_OF(mode_calls); i++) {
        result = deny_mode_bit(filter, &mode_calls[i], S_ISUID);
        if (result == 0)
            result = deny_mode_bit(filter, &mode_calls[i], S_ISGID);
    }
    return result;
}

static int add_rules(scmp_filter_ctx filter, enum seccomp_layer layer)
{
    if (layer == SECCOMP_SUBPROCESS)
        return deny_setup(filter);
    if (layer == SECCOMP_VOLUME_SUBPROCESS)
        return deny_setup(filter) ?: deny_setuid(filter);
    int result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_TREE)
                     ?: seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    return result ?: allow_listed(filter) ?: allow_sockets(filter);
}

/* Writes the layer to `fd`, or loads it if `fd` is -1. */
static int build_layer(enum seccomp_layer layer, int fd, struct error *error)
{
    CLEANUP(seccomp_release_at)
    scmp_filter_ctx filter =
        alloc_checked(seccomp_init(layer == SECCOMP_ALLOW_LIST ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_ALLOW));
    int result = add_rules(filter, layer);
    const char *step = result < 0 ? "build" : fd < 0 ? "load" : "export";
    if (result == 0)
        result = fd < 0 ? seccomp_load(filter) : seccomp_export_bpf(filter, fd);
    return result < 0 ? error_set(error, -result, "cannot %s the seccomp filter: %s", step, strerror(-result))
                      : 0;
}

int seccomp_load_allow_list(struct error *error)
{
    return build_layer(SECCOMP_ALLOW_LIST, -1, error);
}

int seccomp_export_layer(enum seccomp_layer layer, struct error *error)
{
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot make a file for the seccomp filter");
    return build_layer(layer, fd, error) < 0 ? -error->number : TAKE_FD(fd);
}
