#include "worker/services/network/http.h"

#include <ctype.h>

enum {
    HTTP_PORT = 80,
};

/* Each is about one hop, and the proxy makes a new one. */
static const char *const hop_fields[] = {
    "Connection:", "Keep-Alive:", "Proxy-Connection:", "Proxy-Authorization:"};

static bool is_for_one_hop(struct slice line)
{
    for (size_t i = 0; i < LENGTH_OF(hop_fields); i++)
        if (http_starts_with(line, hop_fields[i]))
            return true;
    return false;
}

static void append_request_fields(struct buffer *onward, struct slice fields)
{
    bool upgrades = false;
    for (struct http_field field; http_take_field(&fields, &field);) {
        struct slice line = field.line;
        upgrades |= http_starts_with(line, "Upgrade:");
        if (!is_for_one_hop(line) && !http_starts_with(line, "Host:"))
            buffer_append(onward, line.data, line.size);
    }
    buffer_printf(onward, "Connection: %sclose\r\n\r\n", upgrades ? "Upgrade, " : "");
}

/* Each of these returns the fault, or NULL. */
static const char *read_connect(const struct http_request_line *line, struct destination *destination)
{
    bool good = destination_parse(line->target, ANY_PORT, destination) && destination->port != ANY_PORT;
    return good ? NULL : "CONNECT takes HOST:PORT";
}

static const char *read_url(const struct http_request_line *line, struct slice fields,
                            struct destination *destination, struct buffer *onward)
{
    if (!http_starts_with(line->target, "http://"))
        return "this is a proxy, which takes CONNECT or a whole http:// URL";
    struct slice path = http_after(line->target, strlen("http://"));
    struct slice authority = http_take_until(&path, "/?#");
    if (!destination_parse(authority, HTTP_PORT, destination))
        return "the URL must have HOST or HOST:PORT, and no user name";
    if (!http_fields_are_plain(fields))
        return "a header field is malformed";

    buffer_printf(onward, "%.*s %s%.*s %.*s\r\nHost: %.*s\r\n", (int)line->method.size, line->method.data,
                  http_starts_with(path, "/") ? "" : "/", (int)path.size, path.data, (int)line->version.size,
                  line->version.data, (int)authority.size, authority.data);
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
    return slice_is(line.method, "CONNECT") ? read_connect(&line, destination)
                                            : read_url(&line, head->fields, destination, onward);
}

enum parse_result http_parse_request(struct slice bytes, struct proxy_request *request, struct buffer *onward)
{
    /* Such as TLS, whose client would wait for an answer without ever ending a line. */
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

enum parse_result http_parse_response(struct slice bytes, struct http_response *response,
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

    *response = (struct http_response){
        head.size, status, status < HTTP_FIRST_FINAL_STATUS && status != HTTP_SWITCHING_PROTOCOLS};
    if (status < HTTP_FIRST_FINAL_STATUS) {
        buffer_append(onward, bytes.data, head.size);
        return PARSE_DONE;
    }
    buffer_append(onward, head.first_line.data, head.first_line.size);
    for (struct http_field field; http_take_field(&head.fields, &field);)
        if (!is_for_one_hop(field.line))
            buffer_append(onward, field.line.data, field.line.size);
    buffer_append_text(onward, "Connection: close\r\n\r\n");
    return PARSE_DONE;
}

void http_append_reply(struct buffer *reply, enum reach reach, const char *reason)
{
    static const int statuses[] = {
        [REACH_BAD_REQUEST] = 400, [REACH_FORBIDDEN] = 403, [REACH_UNKNOWN_HOST] = 502, [REACH_REFUSED] = 502,
        [REACH_FAILED] = 502,      [REACH_TIMED_OUT] = 504, [REACH_NO_ROOM] = 503,
    };
    if (reach == REACH_CONNECTED) {
        buffer_append_text(reply, "HTTP/1.1 200 Connected\r\n\r\n");
        return;
    }
    /* The reason is in the status line too, since that is all that most clients show of a failed CONNECT. */
    buffer_printf(reply,
                  "HTTP/1.1 %d sandq: %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\nsandq: %s\n",
                  statuses[reach], reason, strlen("sandq: \n") + strlen(reason), reason);
}
