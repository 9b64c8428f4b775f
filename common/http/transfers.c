#include "common/http/transfers.h"

#include "common/alloc/alloc.h"
#include "common/loop/loop.h"

struct transfers {
    struct event_base *base;
    CURLM *multi;
    struct trigger *timer;
    transfer_done_fn *done;
};

static void act(struct transfers *transfers, curl_socket_t fd, int events)
{
    int count;
    curl_multi_socket_action(transfers->multi, fd, events, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(transfers->multi, &count));) {
        char *owner;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        transfers->done(owner, message->data.result);
    }
}

static void on_timer(void *transfers)
{
    act(transfers, CURL_SOCKET_TIMEOUT, 0);
}

static void on_ready(evutil_socket_t fd, short what, void *transfers)
{
    act(transfers, fd, (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static int watch_socket(UNUSED CURL *transfer, curl_socket_t fd, int wanted, void *context, void *watch)
{
    struct transfers *transfers = context;
    if (watch)
        event_free(watch);
    if (wanted == CURL_POLL_REMOVE)
        return 0;
    int what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0) | EV_PERSIST;
    watch = alloc_checked(event_new(transfers->base, fd, (short)what, on_ready, transfers));
    curl_multi_assign(transfers->multi, fd, watch);
    return event_add(watch, NULL);
}

static int set_timer(UNUSED CURLM *multi, long ms, void *context)
{
    struct transfers *transfers = context;
    if (ms < 0)
        trigger_cancel(transfers->timer);
    else
        trigger_after(transfers->timer, ms);
    return 0;
}

struct transfers *transfers_new(struct event_base *base, transfer_done_fn *done)
{
    struct transfers *transfers = NEW(struct transfers);
    *transfers = (struct transfers){base, alloc_checked(curl_multi_init()),
                                    trigger_new(base, on_timer, transfers), done};
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETDATA, transfers);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERDATA, transfers);
    return transfers;
}

void transfers_destroy(struct transfers *transfers)
{
    curl_multi_cleanup(transfers->multi);
    trigger_destroy(transfers->timer);
    free(transfers);
}

void transfers_add(struct transfers *transfers, CURL *transfer)
{
    alloc_require(curl_multi_add_handle(transfers->multi, transfer) == CURLM_OK);
}

void transfers_remove(struct transfers *transfers, CURL *transfer)
{
    curl_multi_remove_handle(transfers->multi, transfer);
    curl_easy_cleanup(transfer);
}

long transfer_status(CURL *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

const char *transfer_header(CURL *transfer, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(transfer, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : NULL;
}

void transfer_list_add(struct curl_slist **list, char *line)
{
    *list = alloc_checked(curl_slist_append(*list, line));
    free(line);
}
