/* One socket to one server, which may be a Sentinel: the look-up of its name, TLS, the login and silence. */
#pragma once

#include "common/loop/loop.h"
#include "common/redis/address.h"
#include "common/redis/resp.h"

struct redis_link;

/* Only `opened` and `closed` are required. */
struct redis_link_hooks {
    /* Commands may be sent from now on. They follow the login. */
    void (*opened)(void *context);

    /* Runs from the loop, after every command has had its reply. EACCES means that the login was refused. */
    void (*closed)(void *context, const struct error *reason);

    /* Sees each error before its command does. If it makes the link fail, the command's reply is NULL. */
    void (*refused)(void *context, const char *error);

    void (*subscribed)(void *context);
    void (*message)(void *context, const char *text);
};

/* `reply` may be an error. It is NULL if the link broke, and the command may then have run or not. */
typedef void redis_reply_fn(void *context, const redisReply *reply);

/* `address` outlives the link, which starts closed. */
struct redis_link *redis_link_new(struct event_base *base, const struct redis_address *address,
                                  const struct redis_link_hooks *hooks, void *context);

/* Closes it, and waits for a look-up that is under way. Accepts NULL. */
void redis_link_destroy(struct redis_link *link);

/* Opens a closed link. `opened` may run before this returns. `login` may be NULL, and outlives the link. */
void redis_link_open(struct redis_link *link, const struct redis_endpoint *endpoint,
                     const struct redis_login *login);

/* Opens a closed link to the very server that `other` is open to, although its name may stand for several. */
void redis_link_open_beside(struct redis_link *link, const struct redis_link *other);

bool redis_link_is_open(const struct redis_link *link);

/* A link that is looking up its name, or has just failed, is neither open nor closed. */
bool redis_link_is_closed(const struct redis_link *link);

/* Whether the link was last opened to `endpoint`, by that name or by the address that its name had. */
bool redis_link_leads_to(const struct redis_link *link, const struct redis_endpoint *endpoint);

/* Replies come in the order of the commands. A link that has failed sends nothing, and replies NULL. */
void redis_link_send(struct redis_link *link, const struct resp_arg *args, redis_reply_fn *on_reply,
                     void *context);

/* `channels` ends with NULL and outlives the link. No command may follow. */
void redis_link_subscribe(struct redis_link *link, const char *const *channels);

/* Breaks the link, unless it is broken or closed. `closed` follows. */
void redis_link_fail(struct redis_link *link, int number, const char *format, ...) PRINTF_LIKE(3, 4);

/* Breaks the link with the server's error as the reason. */
void redis_link_fail_with(struct redis_link *link, const char *error);

/* Closes the link at once, without `closed`. It must not be called from one of the link's own replies. */
void redis_link_close(struct redis_link *link);
