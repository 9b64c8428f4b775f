#include "worker/runtime/native/helper/orders.h"

#include "common/alloc/alloc.h"

#include <string.h>
#include <sys/socket.h>

union control {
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

int order_describe(struct order *order, struct buffer *text, const struct sandbox_spec *spec,
                   const char *image_dir, struct error *error)
{
    order->limits = spec->limits;
    order->shm_mib = spec->shm_mib;
    order->writable_root = spec->writable_root;
    order->is_stateless = spec->is_stateless;
    order->has_tunnels = spec->has_tunnels;
    order->mount_count = spec->mount_count;
    put(text, spec->workdir);
    put(text, image_dir);
    put(text, spec->tenant);
    for (size_t i = 0; i < spec->mount_count; i++) {
        put(text, spec->mounts[i].host_dir);
        put(text, spec->mounts[i].subpath);
        put(text, spec->mounts[i].path);
        put(text, spec->mounts[i].read_only ? "ro" : NULL);
    }
    for (order->gpu_count = 0; spec->gpus && spec->gpus[order->gpu_count]; order->gpu_count++)
        put(text, spec->gpus[order->gpu_count]);
    alloc_require(!text->failed);

    if (order->mount_count > ORDER_MAX_MOUNTS || order->gpu_count > ORDER_MAX_GPUS ||
        text->size > ORDER_MAX_TEXT)
        return error_set(error, E2BIG,
                         "a sandbox can have %d mounts and %d GPUs, with %d bytes of paths in all",
                         ORDER_MAX_MOUNTS, ORDER_MAX_GPUS, ORDER_MAX_TEXT);
    return 0;
}

static void unpack_spec(struct received_order *received)
{
    const struct order *order = &received->order;
    const char *text = received->text;
    received->spec = (struct sandbox_spec){
        .limits = order->limits,
        .shm_mib = order->shm_mib,
        .writable_root = order->writable_root,
        .is_stateless = order->is_stateless,
        .has_tunnels = order->has_tunnels,
        .mounts = received->mounts,
        .mount_count = order->mount_count,
        .gpus = received->gpus,
    };
    received->spec.workdir = take(&text);
    received->spec.image = take(&text);
    received->spec.tenant = take(&text);
    for (size_t i = 0; i < order->mount_count; i++) {
        received->mounts[i].host_dir = take(&text);
        received->mounts[i].subpath = take(&text);
        received->mounts[i].path = take(&text);
        received->mounts[i].read_only = take(&text);
    }
    for (size_t i = 0; i < order->gpu_count; i++)
        received->gpus[i] = take(&text);
    received->gpus[order->gpu_count] = NULL;
}

int order_send(int socket, const struct order *order, struct slice text, int fd)
{
    struct iovec parts[] = {{(void *)order, sizeof *order}, {(void *)text.data, text.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = LENGTH_OF(parts)};
    union control control = {0};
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

int order_receive(int socket, struct received_order *received, int *fd)
{
    struct iovec parts[] = {{&received->order, sizeof received->order},
                            {received->text, sizeof received->text}};
    union control control;
    struct msghdr message = {
        .msg_iov = parts,
        .msg_iovlen = LENGTH_OF(parts),
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got < 0 ? -errno : -EPIPE;
    if (received->order.kind == ORDER_CREATE)
        unpack_spec(received);

    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *fd = -1;
    if (header)
        memcpy(fd, CMSG_DATA(header), sizeof *fd);
    return 0;
}
