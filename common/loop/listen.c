#include "common/loop/listen.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <ctype.h>
#include <netdb.h>
#include <stdint.h>
#include <string.h>

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

int listen_at(const char *flag, const char *address, int *fd, struct error *error)
{
    const char *colon = strrchr(address, ':');
    char *end = NULL;
    if (!colon || !isdigit((unsigned char)colon[1]) || strtol(colon + 1, &end, 10) > UINT16_MAX ||
        *end != '\0')
        return error_set(error, EINVAL, "%s must be HOST:PORT or :PORT, not '%s'", flag, address);

    size_t size = (size_t)(colon - address);
    bool bracketed = size >= 2 && address[0] == '[' && colon[-1] == ']';
    AUTO_FREE char *host = bracketed ? alloc_copy(address + 1, size - 2) : alloc_copy(address, size);
    CLEANUP(freeaddrinfo_at) struct addrinfo *found = NULL;
    int failure = getaddrinfo(size > 0 ? host : "0.0.0.0", colon + 1,
                              &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return error_set(error, EADDRNOTAVAIL, "cannot listen at %s: %s", address, gai_strerror(failure));

    AUTO_CLOSE int made = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made < 0 || setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(made, found->ai_addr, found->ai_addrlen) < 0 || listen(made, SOMAXCONN) < 0)
        return error_errno(error, "cannot listen at %s", address);
    *fd = TAKE_FD(made);
    return 0;
}

unsigned listen_port(int fd)
{
    struct sockaddr_in6 address = {0}; /* an IPv4 address has its port at the same offset */
    socklen_t size = sizeof address;
    getsockname(fd, (struct sockaddr *)&address, &size);
    return ntohs(address.sin6_port);
}
