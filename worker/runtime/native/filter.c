#include "worker/runtime/native/filter.h"

#include "common/base/alloc.h"
#include "common/base/cleanup.h"

#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

extern const char native_syscalls[];

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

enum {
    OPTIMIZE_AS_TREE = 2,
};

/* clone3 keeps its flags where a filter cannot see them. On ENOSYS, libc falls back to clone. */
static const int setup_calls[] = {
    SCMP_SYS(clone3),  SCMP_SYS(mount),   SCMP_SYS(pivot_root),  SCMP_SYS(setdomainname),
    SCMP_SYS(umount2), SCMP_SYS(unshare), SCMP_SYS(sethostname),
};

static int check(int result, const char *what, struct error *error)
{
    return result < 0 ? error_set(error, -result, "cannot %s the seccomp filter: %s", what, strerror(-result))
                      : 0;
}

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
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, setup_calls[i], 0);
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
    /* getaddrinfo() asks it for the interfaces. */
    return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2, SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                            SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE));
}

int filter_load_allow_list(struct error *error)
{
    CLEANUP(seccomp_release_at) scmp_filter_ctx filter = alloc_checked(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)));
    if (check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_TREE), "build", error) < 0 ||
        check(seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1), "build", error) < 0 ||
        check(allow_listed(filter), "build", error) < 0 || check(allow_sockets(filter), "build", error) < 0)
        return -error->number;
    return check(seccomp_load(filter), "load", error);
}

static int deny_setup(scmp_filter_ctx filter)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < LENGTH_OF(setup_calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(setup_calls[i] == SCMP_SYS(clone3) ? ENOSYS : EPERM),
                                  setup_calls[i], 0);
    if (result < 0)
        return result;

    /* Every other kind of namespace takes a capability, which only a new user namespace would give. */
    result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                              SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER));
    if (result < 0)
        return result;

    /* The one way to change the agent that only its uid guards. The kernel reads just 32 bits of a pid. */
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(prlimit64), 1,
                            SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, 1));
}

int filter_export_for_tasks(int *fd, struct error *error)
{
    AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    if (file < 0)
        return error_errno(error, "cannot make a file for the seccomp filter");
    CLEANUP(seccomp_release_at) scmp_filter_ctx filter = alloc_checked(seccomp_init(SCMP_ACT_ALLOW));
    if (check(deny_setup(filter), "build", error) < 0 ||
        check(seccomp_export_bpf(filter, file), "export", error) < 0)
        return -error->number;
    *fd = TAKE_FD(file);
    return 0;
}
