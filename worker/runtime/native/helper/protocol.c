#include "worker/runtime/native/helper/protocol.h"

#include "common/alloc/alloc.h"

#include <sys/socket.h>

union fd_control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

/* NULL travels as the empty string. */
static void put(struct buffer *text, const char *string)
{
    buffer_append(text, string ? string : "", string ? strlen(string) + 1 : 1);
}

static const char *take(const char **text)
{
    const char *string = *text;
    *text += strlen(string) + 1;
    return *string ? string : NULL;
}

int helper_request_describe(struct helper_request *request, struct buffer *text,
                            const struct sandbox_spec *spec, const char *image_dir, struct error *error)
{
    request->spec = *spec;
    put(text, spec->workdir);
    put(text, image_dir);
    put(text, spec->tenant);
    for (size_t i = 0; i < spec->mount_count; i++) {
        put(text, spec->mounts[i].host_dir);
        put(text, spec->mounts[i].subpath);
        put(text, spec->mounts[i].path);
        put(text, spec->mounts[i].read_only ? "ro" : NULL);
    }
    for (request->gpu_count = 0; spec->gpus && spec->gpus[request->gpu_count]; request->gpu_count++)
        put(text, spec->gpus[request->gpu_count]);
    alloc_require(!text->failed);

    if (spec->mount_count > REQUEST_MAX_MOUNTS || request->gpu_count > REQUEST_MAX_GPUS ||
        text->size > REQUEST_MAX_TEXT)
        return error_set(error, E2BIG,
                         "a sandbox can have %d mounts and %d GPUs, with %d bytes of paths in all",
                         REQUEST_MAX_MOUNTS, REQUEST_MAX_GPUS, REQUEST_MAX_TEXT);
    return 0;
}

/* Replaces every pointer of the spec, since they came from the worker's memory. */
static void unpack_spec(struct received_request *received)
{
    struct sandbox_spec *spec = &received->request.spec;
    const char *text = received->text;
    spec->workdir = take(&text);
    spec->image = take(&text);
    spec->tenant = take(&text);
    spec->mounts = received->mounts;
    for (size_t i = 0; i < spec->mount_count; i++) {
        received->mounts[i].host_dir = take(&text);
        received->mounts[i].subpath = take(&text);
        received->mounts[i].path = take(&text);
        received->mounts[i].read_only = take(&text);
    }
    spec->gpus = received->gpus;
    for (size_t i = 0; i < received->request.gpu_count; i++)
        received->gpus[i] = take(&text);
    received->gpus[received->request.gpu_count] = NULL;
}

int helper_request_send(int socket, const struct helper_request *request, struct slice text, int fd)
{
    struct iovec parts[] = {{(void *)request, sizeof *request}, {(void *)text.data, text.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = LENGTH_OF(parts)};
    union fd_control control = {0};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

int helper_request_receive(int socket, struct received_request *received, int *fd)
{
    struct iovec parts[] = {{&received->request, sizeof received->request},
                            {received->text, sizeof received->text}};
    union fd_control control;
    struct msghdr message = {
        .msg_iov = parts,
        .msg_iovlen = LENGTH_OF(parts),
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got < 0 ? -errno : -EPIPE;
    if (received->request.kind == REQUEST_CREATE)
        unpack_spec(received);

    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *fd = -1;
    if (header)
        memcpy(fd, CMSG_DATA(header), sizeof *fd);
    return 0;
}
