#include "worker/services/network/handshake.h"

#include <arpa/inet.h>
#include <ctype.h>

enum {
    HTTP_PORT = 80,
    VERSION = 5,
    METHOD_NO_AUTHENTICATION = 0,
    METHOD_NONE_ACCEPTABLE = 0xFF,
    COMMAND_CONNECT = 1,
};

/* Each of these fields is about one hop, and the proxy makes a new hop. */
static const char *const hop_fields[] = {"Connection", "Keep-Alive", "Proxy-Connection",
                                         "Proxy-Authorization", NULL};

static void append_request_fields(struct buffer *onward, struct slice fields)
{
    bool upgrades = false;
    for (struct http_field field; http_take_field(&fields, &field);) {
        upgrades |= http_text_is(field.name, "Upgrade");
        if (!http_text_is_one_of(field.name, hop_fields) && !http_text_is(field.name, "Host"))
            buffer_append(onward, field.line.data, field.line.size);
    }
    buffer_printf(onward, "Connection: %sclose\r\n\r\n", upgrades ? "Upgrade, " : "");
}

/* The read_ functions return what is wrong with the request, or NULL. */
static const char *read_url(const struct http_request_line *line, struct slice fields,
                            struct destination *destination, struct buffer *onward)
{
    if (!http_starts_with(line->target, "http://"))
        return "this is a proxy, which takes CONNECT or a whole http:// URL";
    struct slice path = slice_skip(line->target, strlen("http://"));
    struct slice authority = http_take_until(&path, "/?#");
    if (!destination_parse(authority, HTTP_PORT, destination))
        return "the URL must have HOST or HOST:PORT, and no user name";
    if (!http_fields_are_plain(fields))
        return "a header field is malformed";

    buffer_printf(onward, "%.*s %s%.*s %.*s\r\nHost: %.*s\r\n", SLICE_ARGS(line->method),
                  http_starts_with(path, "/") ? "" : "/", SLICE_ARGS(path), SLICE_ARGS(line->version),
                  SLICE_ARGS(authority));
    append_request_fields(onward, fields);
    return NULL;
}

static const char *read_request(const struct http_head *head, struct destination *destination,
                                struct buffer *onward)
{
    struct http_request_line line;
    const char *fault = http_head_read_request_line(head, &line);
    if (fault)
        return fault;
    if (!slice_is(line.method, "CONNECT"))
        return read_url(&line, head->fields, destination, onward);
    bool good = destination_parse(line.target, ANY_PORT, destination) && destination->port != ANY_PORT;
    return good ? NULL : "CONNECT takes HOST:PORT";
}

enum parse_result proxy_parse_request(struct slice bytes, struct proxy_request *request,
                                      struct buffer *onward)
{
    /* A TLS client would wait for a response without ever ending a line. */
    if (bytes.size > 0 && !isalpha((unsigned char)bytes.data[0])) {
        request->fault = "this proxy speaks plain HTTP and SOCKS5";
        return PARSE_BAD;
    }
    struct http_head head;
    enum parse_result found = http_head_find(bytes, &head);
    if (found == PARSE_INCOMPLETE)
        return found;
    request->fault = found == PARSE_BAD ? "the request's head is longer than 32 KiB"
                                        : read_request(&head, &request->destination, onward);
    if (request->fault)
        return PARSE_BAD;
    request->size = head.size;
    return PARSE_DONE;
}

enum parse_result proxy_parse_response(struct slice bytes, struct proxy_response *response,
                                       struct buffer *onward)
{
    struct http_head head;
    enum parse_result found = http_head_find(bytes, &head);
    if (found != PARSE_DONE)
        return found;
    struct slice phrase;
    int status = http_head_read_status(&head, &phrase);
    if (status < 0)
        return PARSE_BAD;

    *response =
        (struct proxy_response){head.size, status, status < HTTP_OK && status != HTTP_SWITCHING_PROTOCOLS};
    if (status < HTTP_OK) {
        buffer_append(onward, bytes.data, head.size);
        return PARSE_DONE;
    }
    buffer_append(onward, head.first_line.data, head.first_line.size);
    for (struct http_field field; http_take_field(&head.fields, &field);)
        if (!http_text_is_one_of(field.name, hop_fields))
            buffer_append(onward, field.line.data, field.line.size);
    buffer_append_text(onward, "Connection: close\r\n\r\n");
    return PARSE_DONE;
}

void proxy_append_reply(struct buffer *reply, enum connect_status status, const char *reason)
{
    static const int statuses[] = {
        [CONNECT_BAD_REQUEST] = HTTP_BAD_REQUEST,  [CONNECT_FORBIDDEN] = HTTP_FORBIDDEN,
        [CONNECT_UNKNOWN_HOST] = HTTP_BAD_GATEWAY, [CONNECT_REFUSED] = HTTP_BAD_GATEWAY,
        [CONNECT_FAILED] = HTTP_BAD_GATEWAY,       [CONNECT_TIMED_OUT] = HTTP_GATEWAY_TIMEOUT,
        [CONNECT_NO_ROOM] = HTTP_UNAVAILABLE,
    };
    if (status == CONNECT_OK)
        buffer_append_text(reply, "HTTP/1.1 200 Connected\r\n\r\n");
    else
        http_append_error(reply, statuses[status], reason, "", true);
}

/* Where the parts of a request are. */
enum {
    VERSION_AT = 0,
    COMMAND_AT = 1,
    HOST_TYPE_AT = 3,
    HOST_AT = 4,
    PORT_BYTES = 2,
};

enum socks_host_type {
    HOST_IPV4 = 1,
    HOST_NAME = 3,
    HOST_IPV6 = 4,
};

enum socks_code {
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

bool socks_is_greeting(struct slice bytes)
{
    return bytes.size > 0 && bytes.data[0] == VERSION;
}

enum parse_result socks_parse_greeting(struct slice bytes, size_t *size, struct buffer *reply)
{
    const uint8_t *data = (const uint8_t *)bytes.data;
    if (bytes.size < 2 || bytes.size < 2U + data[1])
        return PARSE_INCOMPLETE;
    bool is_offered = memchr(data + 2, METHOD_NO_AUTHENTICATION, data[1]);
    const uint8_t choice[] = {VERSION, is_offered ? METHOD_NO_AUTHENTICATION : METHOD_NONE_ACCEPTABLE};
    buffer_append(reply, choice, sizeof choice);
    *size = 2U + data[1];
    return is_offered ? PARSE_DONE : PARSE_BAD;
}

/* The reply's address is always 0.0.0.0:0, so that a sandbox does not learn the worker's. */
static void append_code(struct buffer *reply, enum socks_code code)
{
    const uint8_t bytes[HOST_AT + sizeof(struct in_addr) + PORT_BYTES] = {VERSION, code, 0, HOST_IPV4};
    buffer_append(reply, bytes, sizeof bytes);
}

static enum parse_result refuse_socks(struct proxy_request *request, struct buffer *reply,
                                      enum socks_code code, const char *fault)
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
        return refuse_socks(request, reply, CODE_UNKNOWN_COMMAND, "the only command is CONNECT");
    if (type != HOST_IPV4 && type != HOST_IPV6 && type != HOST_NAME)
        return refuse_socks(request, reply, CODE_UNKNOWN_HOST_TYPE, "the type of address is unknown");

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
        return refuse_socks(request, reply, CODE_FAILURE, "the host or the port is malformed");
    request->size = port_at + PORT_BYTES;
    return PARSE_DONE;
}

void socks_append_reply(struct buffer *reply, enum connect_status status)
{
    static const enum socks_code codes[] = {
        [CONNECT_OK] = CODE_SUCCEEDED,          [CONNECT_BAD_REQUEST] = CODE_FAILURE,
        [CONNECT_FORBIDDEN] = CODE_NOT_ALLOWED, [CONNECT_UNKNOWN_HOST] = CODE_HOST_UNREACHABLE,
        [CONNECT_REFUSED] = CODE_REFUSED,       [CONNECT_FAILED] = CODE_NETWORK_UNREACHABLE,
        [CONNECT_TIMED_OUT] = CODE_EXPIRED,     [CONNECT_NO_ROOM] = CODE_FAILURE,
    };
    append_code(reply, codes[status]);
}
