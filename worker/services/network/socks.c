#include "worker/services/network/socks.h"

#include <arpa/inet.h>

enum {
    VERSION = 5,
    METHOD_NO_AUTHENTICATION = 0,
    METHOD_NONE_FITS = 0xFF,
    COMMAND_CONNECT = 1,
};

/* Where the parts of a request are. */
enum {
    VERSION_AT = 0,
    COMMAND_AT = 1,
    HOST_TYPE_AT = 3,
    HOST_AT = 4,
    PORT_BYTES = 2,
};

enum host_type {
    HOST_IPV4 = 1,
    HOST_NAME = 3,
    HOST_IPV6 = 4,
};

enum reply_code {
    CODE_SUCCEEDED,
    CODE_FAILURE,
    CODE_NOT_ALLOWED,
    CODE_NETWORK_UNREACHABLE,
    CODE_HOST_UNREACHABLE,
    CODE_REFUSED,
    CODE_EXPIRED,
    CODE_UNKNOWN_COMMAND,
    CODE_UNKNOWN_HOST_TYPE,
};

bool socks_is_spoken(struct slice bytes)
{
    return bytes.size > 0 && bytes.data[0] == VERSION;
}

enum parse_result socks_parse_greeting(struct slice bytes, size_t *size, struct buffer *reply)
{
    const uint8_t *data = (const uint8_t *)bytes.data;
    if (bytes.size < 2 || bytes.size < 2U + data[1])
        return PARSE_INCOMPLETE;
    bool fits = memchr(data + 2, METHOD_NO_AUTHENTICATION, data[1]);
    const uint8_t choice[] = {VERSION, fits ? METHOD_NO_AUTHENTICATION : METHOD_NONE_FITS};
    buffer_append(reply, choice, sizeof choice);
    *size = 2U + data[1];
    return fits ? PARSE_DONE : PARSE_BAD;
}

/* The address that it reports is always 0.0.0.0:0, since the worker's own is no business of a sandbox. */
static void append_code(struct buffer *reply, enum reply_code code)
{
    const uint8_t bytes[HOST_AT + sizeof(struct in_addr) + PORT_BYTES] = {VERSION, code, 0, HOST_IPV4};
    buffer_append(reply, bytes, sizeof bytes);
}

static enum parse_result refuse(struct proxy_request *request, struct buffer *reply, enum reply_code code,
                                const char *fault)
{
    append_code(reply, code);
    request->fault = fault;
    return PARSE_BAD;
}

enum parse_result socks_parse_request(struct slice bytes, struct proxy_request *request, struct buffer *reply)
{
    const uint8_t *data = (const uint8_t *)bytes.data;
    if (bytes.size <= HOST_AT)
        return PARSE_INCOMPLETE;
    uint8_t type = data[HOST_TYPE_AT];
    if (data[VERSION_AT] != VERSION || data[COMMAND_AT] != COMMAND_CONNECT)
        return refuse(request, reply, CODE_UNKNOWN_COMMAND, "the only command is CONNECT");
    if (type != HOST_IPV4 && type != HOST_IPV6 && type != HOST_NAME)
        return refuse(request, reply, CODE_UNKNOWN_HOST_TYPE, "the type of address is unknown");

    size_t address_size = type == HOST_IPV4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    size_t port_at = HOST_AT + (type == HOST_NAME ? 1U + data[HOST_AT] : address_size);
    if (bytes.size < port_at + PORT_BYTES)
        return PARSE_INCOMPLETE;

    char address[INET6_ADDRSTRLEN];
    struct slice host = {bytes.data + HOST_AT + 1, data[HOST_AT]};
    if (type != HOST_NAME)
        host = slice_of(
            inet_ntop(type == HOST_IPV4 ? AF_INET : AF_INET6, data + HOST_AT, address, sizeof address));
    uint16_t port = (uint16_t)(data[port_at] << 8 | data[port_at + 1]);
    if (port == ANY_PORT || !destination_of(host, port, &request->destination))
        return refuse(request, reply, CODE_FAILURE, "the host or the port is malformed");
    request->size = port_at + PORT_BYTES;
    return PARSE_DONE;
}

void socks_append_reply(struct buffer *reply, enum reach reach)
{
    static const enum reply_code codes[] = {
        [REACH_CONNECTED] = CODE_SUCCEEDED,   [REACH_BAD_REQUEST] = CODE_FAILURE,
        [REACH_FORBIDDEN] = CODE_NOT_ALLOWED, [REACH_UNKNOWN_HOST] = CODE_HOST_UNREACHABLE,
        [REACH_REFUSED] = CODE_REFUSED,       [REACH_FAILED] = CODE_NETWORK_UNREACHABLE,
        [REACH_TIMED_OUT] = CODE_EXPIRED,     [REACH_NO_ROOM] = CODE_FAILURE,
    };
    append_code(reply, codes[reach]);
}
