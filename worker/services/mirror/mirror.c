#include "worker/services/mirror/mirror.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/log/log.h"
#include "worker/services/mirror/format.h"

#include <inttypes.h>

enum {
    MAX_PAGE_BYTES = 256 << 20,
    MAX_UNSENT_BYTES = 64 << 10,
};

enum mirror_stage {
    SENDING_PAGE,
    FINDING_LINK, /* reads the page only for the link of the file that is wanted */
    SENDING_FILE,
};

struct mirror_request {
    struct mirror_client *client;
    struct local_response *response;
    bool is_head;
    struct mirror_route route;

    enum mirror_stage stage;
    struct mirror_download *download;
    struct package_page page;
    struct page_rewriter *rewriter;
    struct buffer rewritten; /* what the rewriter has made since the last bytes were sent */
    char *file_url;          /* once it is known */

    const char *content_type;
    int64_t size; /* -1 if the body goes in chunks */
    bool has_begun;
};

static void complete(struct mirror_request *request)
{
    request->response->is_complete = true;
    trigger_soon(request->response->changed);
}

/* A body that has begun is left short of its length or its last chunk, which the client notices. */
static void fail(struct mirror_request *request, const struct mirror_failure *failure)
{
    log_debug("the package mirror failed a request: %s", failure->reason);
    if (failure->status != HTTP_NOT_FOUND)
        request->client->failure = *failure;
    if (!request->has_begun)
        http_append_error(&request->response->bytes, failure->status, failure->reason, "Allow: GET, HEAD\r\n",
                          !request->is_head);
    complete(request);
}

static void begin_response(struct mirror_request *request)
{
    if (TAKE_AND_LEAVE(request->has_begun, true))
        return;
    struct buffer *bytes = &request->response->bytes;
    buffer_printf(bytes, "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nConnection: close\r\n",
                  request->content_type);
    if (request->size < 0)
        buffer_append_text(bytes, "Transfer-Encoding: chunked\r\n\r\n");
    else
        buffer_printf(bytes, "Content-Length: %" PRId64 "\r\n\r\n", request->size);
}

/* An empty part ends a body that goes in chunks. */
static void send_part(struct mirror_request *request, struct slice part)
{
    struct buffer *bytes = &request->response->bytes;
    begin_response(request);
    trigger_soon(request->response->changed);
    if (request->is_head)
        return;
    if (request->size < 0)
        buffer_printf(bytes, "%zx\r\n", part.size);
    buffer_append(bytes, part.data, part.size);
    if (request->size < 0)
        buffer_append_text(bytes, "\r\n");
}

static void send_rewritten(struct mirror_request *request)
{
    alloc_require(!request->rewritten.failed);
    if (request->stage == SENDING_PAGE && request->rewritten.size > 0)
        send_part(request, buffer_slice(&request->rewritten));
    buffer_release(&request->rewritten);
}

/* A package's metadata file counts as linked only where the page says that it exists. */
static void take_link(struct mirror_request *request, const struct package_link *link)
{
    bool wants_metadata = request->route.wants_metadata;
    if (request->file_url || (wants_metadata && !link->has_metadata))
        return;
    int size = (int)strcspn(link->url, "?");
    request->file_url =
        alloc_printf("%.*s%s%s", size, link->url, wants_metadata ? METADATA_SUFFIX : "", link->url + size);
}

static void on_link(void *context, const struct package_link *link)
{
    struct mirror_request *request = context;
    const struct mirror_route *route = &request->route;
    link_cache_add(&request->client->mirror->links, route->files_url, link, clock_monotonic_ms());
    if (route->file && strcmp(link->file, route->file) == 0)
        take_link(request, link);
}

static void on_head(void *context, const struct download_head *head)
{
    struct mirror_request *request = context;
    const struct mirror_route *route = &request->route;
    if (request->stage == SENDING_FILE) {
        request->content_type = "application/octet-stream";
        request->size = head->size;
        return;
    }
    request->page = (struct package_page){route->package,      head->url, route->files_url,
                                          &request->rewritten, on_link,   request};
    request->rewriter = route->index->format->rewrite_page(head->content_type, &request->page);
    request->content_type = request->rewriter->content_type;
    request->size = -1;
}

static bool has_room(void *context)
{
    const struct mirror_request *request = context;
    return request->response->bytes.size < MAX_UNSENT_BYTES;
}

static bool on_bytes(void *context, struct slice bytes)
{
    struct mirror_request *request = context;
    if (request->stage == SENDING_FILE) {
        if (bytes.size > 0)
            send_part(request, bytes);
        return true;
    }
    if (!request->rewriter->feed(request->rewriter, bytes))
        return false;
    send_rewritten(request);
    return true;
}

static void drop_download(struct mirror_request *request)
{
    if (request->rewriter)
        request->rewriter->destroy(request->rewriter);
    request->rewriter = NULL;
    download_destroy(TAKE_PTR(request->download));
}

static void start_stage(struct mirror_request *request, enum mirror_stage stage, const char *accepted);

static void on_end(void *context, const struct mirror_failure *failure)
{
    static const struct mirror_failure unreadable = {HTTP_BAD_GATEWAY,
                                                     "the answer of the index is not a package's page"},
                                       unlisted = {HTTP_NOT_FOUND, "the index does not link to that file"};
    struct mirror_request *request = context;
    if (!failure && request->rewriter && !request->rewriter->finish(request->rewriter))
        failure = &unreadable;
    if (!failure && request->stage == FINDING_LINK && !request->file_url)
        failure = &unlisted;

    if (failure) {
        fail(request, failure);
    } else if (request->stage == FINDING_LINK) {
        start_stage(request, SENDING_FILE, NULL);
    } else {
        send_rewritten(request);
        send_part(request, slice_of(""));
        complete(request);
    }
}

static void start_stage(struct mirror_request *request, enum mirror_stage stage, const char *accepted)
{
    static const struct download_handler handler = {on_head, has_room, on_bytes, on_end};
    const struct mirror *mirror = request->client->mirror;
    const struct package_index *index = request->route.index;
    bool is_file = stage == SENDING_FILE;
    const struct download_spec spec = {
        .index = index,
        .url = is_file ? request->file_url : request->route.page_url,
        .accept = is_file ? NULL : index->format->choose_accept(accepted),
        .is_head = is_file && request->is_head,
        .max_bytes = is_file ? mirror->settings->max_disk_mib << 20 : MAX_PAGE_BYTES,
        .owner = request->client,
        .handler = &handler,
        .context = request,
    };
    drop_download(request);
    request->stage = stage;
    request->download = download_start(mirror->downloader, &spec);
}

static void serve_route(struct mirror_request *request, const struct http_head *head)
{
    const struct mirror_route *route = &request->route;
    if (!route->file) {
        struct slice field = http_find_field(head->fields, "Accept");
        AUTO_FREE char *accepted = alloc_copy(field.data ?: "", field.size);
        start_stage(request, SENDING_PAGE, accepted);
        return;
    }
    const struct package_link *link =
        link_cache_find(&request->client->mirror->links, route->files_url, route->file, clock_monotonic_ms());
    if (link)
        take_link(request, link);
    start_stage(request, request->file_url ? SENDING_FILE : FINDING_LINK, "");
}

static void *start_request(struct local_server *server, const struct http_head *head,
                           struct local_response *response)
{
    static const struct mirror_failure
        bad_method = {HTTP_BAD_METHOD, "the package mirror takes only GET and HEAD"},
        bad_path = {HTTP_FORBIDDEN,
                    "the package mirror serves only packages' pages and the files that they link to"};
    struct mirror_request *request = NEW(struct mirror_request);
    request->client = (struct mirror_client *)server;
    request->response = response;

    struct http_request_line line = {0};
    bool is_well_formed = !http_head_read_request_line(head, &line);
    request->is_head = slice_is(line.method, "HEAD");
    if (!request->is_head && !slice_is(line.method, "GET"))
        fail(request, &bad_method);
    else if (!is_well_formed ||
             !mirror_route_find(&request->client->mirror->indexes, line.target, &request->route))
        fail(request, &bad_path);
    else
        serve_route(request, head);
    return request;
}

static void resume_request(void *context)
{
    struct mirror_request *request = context;
    if (request->download)
        download_resume(request->download);
}

static void destroy_request(void *context)
{
    struct mirror_request *request = context;
    drop_download(request);
    mirror_route_release(&request->route);
    buffer_release(&request->rewritten);
    free(request->file_url);
    free(request);
}

struct mirror_client mirror_client_of(struct mirror *mirror)
{
    return (struct mirror_client){{start_request, resume_request, destroy_request}, .mirror = mirror};
}

int mirror_open(struct mirror *mirror, struct event_base *base, const struct settings *settings,
                struct network *network, struct index_list *indexes, struct error *error)
{
    *mirror = (struct mirror){settings, .indexes = TAKE_AND_LEAVE(*indexes, (struct index_list){0})};
    link_cache_init(&mirror->links);
    return downloader_open(base, settings, network, &mirror->indexes, &mirror->downloader, error);
}

void mirror_close(struct mirror *mirror)
{
    link_cache_release(&mirror->links);
    downloader_close(mirror->downloader);
    index_list_release(&mirror->indexes);
}
