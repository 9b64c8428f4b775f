#include "worker/network/http.h"

#include <ctype.h>
#include <strings.h>

enum {
    HTTP_PORT = 80,
    SWITCHING_PROTOCOLS = 101,
    FIRST_FINAL_STATUS = 200,
};

/* Each is about one hop, and the proxy makes a new one. */
static const char *const hop_fields[] = {
    "Connection:", "Keep-Alive:", "Proxy-Connection:", "Proxy-Authorization:"};

static struct slice after(struct slice text, size_t size)
{
    return (struct slice){text.data + size, text.size - size};
}

static bool starts_with(struct slice text, const char *start)
{
    size_t size = strlen(start);
    return text.size >= size && strncasecmp(text.data, start, size) == 0;
}

/* Takes what comes before the first of `stops`, which stays. */
static struct slice take_until(struct slice *text, const char *stops)
{
    struct slice taken = {text->data, 0};
    while (taken.size < text->size && (!text->data[taken.size] || !strchr(stops, text->data[taken.size])))
        taken.size++;
    *text = after(*text, taken.size);
    return taken;
}

static struct slice take_word(struct slice *text)
{
    struct slice word = take_until(text, " ");
    *text = after(*text, text->size > 0);
    return word;
}

/* With its end. Empty where no whole line is left. */
static struct slice take_line(struct slice *text)
{
    const char *end = text->size ? memchr(text->data, '\n', text->size) : NULL;
    struct slice line = {text->data, end ? (size_t)(end - text->data) + 1 : 0};
    *text = after(*text, line.size);
    return line;
}

static struct slice without_end(struct slice line)
{
    if (line.size > 0)
        line.size -= line.size > 1 && line.data[line.size - 2] == '\r' ? 2 : 1;
    return line;
}

static bool has_control_character(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl((unsigned char)text.data[i]) && text.data[i] != '\t')
            return true;
    return false;
}

struct head {
    size_t size;
    struct slice first_line; /* with its end */
    struct slice fields;     /* whole lines, without the empty one */
};

static enum parse_result find_head(struct slice bytes, struct head *head)
{
    struct slice rest = {bytes.data, bytes.size < HTTP_MAX_HEAD_BYTES ? bytes.size : HTTP_MAX_HEAD_BYTES};
    head->first_line = take_line(&rest);
    head->fields = (struct slice){rest.data, 0};
    for (struct slice line; (line = take_line(&rest)).size > 0; head->fields.size += line.size) {
        if (without_end(line).size == 0) {
            head->size = (size_t)(rest.data - bytes.data);
            return PARSE_DONE;
        }
    }
    return bytes.size < HTTP_MAX_HEAD_BYTES ? PARSE_INCOMPLETE : PARSE_BAD;
}

static bool is_for_one_hop(struct slice line)
{
    for (size_t i = 0; i < LENGTH_OF(hop_fields); i++)
        if (starts_with(line, hop_fields[i]))
            return true;
    return false;
}

/* A server might find a field that the proxy did not in a folded line, or behind a bare CR. */
static bool are_plain_fields(struct slice fields)
{
    for (struct slice line; (line = without_end(take_line(&fields))).size > 0;)
        if (has_control_character(line) || take_until(&line, ": \t").size == 0 || !starts_with(line, ":"))
            return false;
    return true;
}

static void append_request_fields(struct buffer *onward, struct slice fields)
{
    bool upgrades = false;
    for (struct slice line; (line = take_line(&fields)).size > 0;) {
        upgrades |= starts_with(line, "Upgrade:");
        if (!is_for_one_hop(line) && !starts_with(line, "Host:"))
            buffer_append(onward, line.data, line.size);
    }
    buffer_printf(onward, "Connection: %sclose\r\n\r\n", upgrades ? "Upgrade, " : "");
}

struct request_line {
    struct slice method, target, version;
};

/* Each of these returns the fault, or NULL. */
static const char *read_connect(const struct request_line *line, struct destination *destination)
{
    bool good = destination_parse(line->target, ANY_PORT, destination) && destination->port != ANY_PORT;
    return good ? NULL : "CONNECT takes HOST:PORT";
}

static const char *read_url(const struct request_line *line, struct slice fields,
                            struct destination *destination, struct buffer *onward)
{
    if (!starts_with(line->target, "http://"))
        return "this is a proxy, which takes CONNECT or a whole http:// URL";
    struct slice path = after(line->target, strlen("http://"));
    struct slice authority = take_until(&path, "/?#");
    if (!destination_parse(authority, HTTP_PORT, destination))
        return "the URL must have HOST or HOST:PORT, and no user name";
    if (!are_plain_fields(fields))
        return "a header field is malformed";

    buffer_printf(onward, "%.*s %s%.*s %.*s\r\nHost: %.*s\r\n", (int)line->method.size, line->method.data,
                  starts_with(path, "/") ? "" : "/", (int)path.size, path.data, (int)line->version.size,
                  line->version.data, (int)authority.size, authority.data);
    append_request_fields(onward, fields);
    return NULL;
}

static const char *read_request(const struct head *head, struct destination *destination,
                                struct buffer *onward)
{
    struct slice rest = without_end(head->first_line);
    if (has_control_character(rest))
        return "the request line has a control character";
    struct request_line line = {.method = take_word(&rest)};
    line.target = take_word(&rest);
    line.version = rest;
    if (line.method.size == 0 || !(slice_is(rest, "HTTP/1.1") || slice_is(rest, "HTTP/1.0")))
        return "the request line is not METHOD TARGET HTTP/1.x";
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
    struct head head;
    enum parse_result found = find_head(bytes, &head);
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
    struct head head;
    enum parse_result found = find_head(bytes, &head);
    if (found != PARSE_DONE)
        return found;
    struct slice rest = without_end(head.first_line);
    bool is_http = starts_with(take_word(&rest), "HTTP/");
    struct slice code = take_word(&rest);
    int status = 0;
    if (!is_http || code.size != 3)
        return PARSE_BAD;
    for (size_t i = 0; i < code.size; i++) {
        if (!isdigit((unsigned char)code.data[i]))
            return PARSE_BAD;
        status = status * 10 + code.data[i] - '0';
    }

    *response = (struct http_response){head.size, status,
                                       status < FIRST_FINAL_STATUS && status != SWITCHING_PROTOCOLS};
    if (status < FIRST_FINAL_STATUS) {
        buffer_append(onward, bytes.data, head.size);
        return PARSE_DONE;
    }
    buffer_append(onward, head.first_line.data, head.first_line.size);
    for (struct slice line; (line = take_line(&head.fields)).size > 0;)
        if (!is_for_one_hop(line))
            buffer_append(onward, line.data, line.size);
    buffer_append_text(onward, "Connection: close\r\n\r\n");
    return PARSE_DONE;
}

void http_append_reply(struct buffer *reply, enum reach reach, const char *reason)
{
    static const int statuses[] = {
        [REACH_BAD_REQUEST] = 400, [REACH_FORBIDDEN] = 403, [REACH_UNKNOWN_HOST] = 502,
        [REACH_REFUSED] = 502,     [REACH_FAILED] = 502,    [REACH_TIMED_OUT] = 504,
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
