#include "worker/runtime/native/helper_start.h"

#include "common/alloc/alloc.h"
#include "common/alloc/string_list.h"
#include "worker/runtime/native/helper/orders.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/socket.h>

extern const char native_helper[];
extern const size_t native_helper_size;

static void list_arguments(const struct cgroup_tree *cgroups, const struct settings *settings, int socket,
                           struct string_list *arguments)
{
    string_list_add(arguments, HELPER_NAME);
    string_list_take(arguments, alloc_printf("%d", socket));
    string_list_take(arguments, alloc_printf("%" PRId64, settings->first_uid));
    string_list_take(arguments, alloc_printf("%d", settings->log_level));
    string_list_take(arguments, alloc_printf("%d", settings->log_format));
    string_list_take(arguments, alloc_printf("%" PRId64, settings->warm ? settings->warm_templates : 0));
    string_list_take(arguments, alloc_printf("%" PRId64, settings->warm_mib));
    AUTO_BUFFER struct buffer modules = {0};
    for (size_t i = 0; i < settings->preload.count; i++)
        buffer_printf(&modules, "%s,", settings->preload.items[i]);
    string_list_add(arguments, buffer_slice(&modules).data);
    for (size_t i = 0; i < cgroups->count; i++)
        string_list_add(arguments, cgroups->homes[i].parent_path);
    for (size_t i = 0; i < settings->cdi_dir.count; i++)
        string_list_add(arguments, settings->cdi_dir.items[i]);
}

static _Noreturn void become_helper(const struct cgroup_tree *cgroups, int socket, char *const *arguments)
{
    fcntl(socket, F_SETFD, 0);
    for (size_t i = 0; i < cgroups->count; i++) {
        fcntl(cgroups->homes[i].fd, F_SETFD, 0);
        fcntl(cgroups->homes[i].parent_fd, F_SETFD, 0);
    }
    int program = memfd_create(HELPER_NAME, MFD_CLOEXEC);
    if (program >= 0 && write(program, native_helper, native_helper_size) == (ssize_t)native_helper_size)
        fexecve(program, arguments, environ);

    struct answer answer = {0};
    error_errno(&answer.failure, "cannot run the runtime's helper from memory (is vm.memfd_noexec set?)");
    /* A socket that closes with a packet unread resets the other end, before that has read the answer. */
    recv(socket, NULL, 0, 0);
    send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
    _exit(EXIT_FAILURE);
}

int helper_start(const struct cgroup_tree *cgroups, const struct settings *settings, pid_t *pid, int *socket,
                 struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot make a socket for the runtime's helper");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    AUTO_STRING_LIST struct string_list arguments = {0};
    list_arguments(cgroups, settings, theirs, &arguments);

    pid_t child = send(ours, cgroups, sizeof *cgroups, MSG_NOSIGNAL) < 0 ? -1 : fork();
    if (child < 0)
        return error_errno(error, "cannot start the runtime's helper");
    if (child == 0)
        become_helper(cgroups, theirs, arguments.items);
    *pid = child;
    *socket = TAKE_FD(ours);
    return 0;
}
