/*
 * TCP connections to the sandbox's own ports, over its channel. They are not requests, so they can run beside
 * one. Past INBOUND_MAX_COUNT, a connection waits for another to close.
 */
#pragma once

#include "common/loop/loop.h"
#include "worker/guest/channel/frame.h"

struct port_link;
struct port_table;
struct sandbox;

enum port_link_state {
    PORT_LINK_OPEN,    /* or still connecting */
    PORT_LINK_ENDED,   /* nothing more will be received */
    PORT_LINK_REFUSED, /* nothing listens on the port */
};

/* `changed` is run soon after anything has changed. The connection may outlive the sandbox. */
struct port_link *port_link_open(struct sandbox *sandbox, uint16_t port, struct trigger *changed);

/* Drops what is still on its way. Accepts NULL. */
void port_link_close(struct port_link *connection);

enum port_link_state port_link_state(const struct port_link *connection);

/* What has come and is not yet consumed: a window at most. */
struct slice port_link_received(const struct port_link *connection);
void port_link_consume(struct port_link *connection, size_t size);

/* Sends as much as the window has room for, and returns how much that was. */
size_t port_link_send(struct port_link *connection, struct slice bytes);

/* Nothing more will be sent. May be repeated. */
void port_link_end(struct port_link *connection);

/* For lifecycle.c. Both accept NULL. False for an invalid frame. */
bool ports_take_frame(struct port_table *ports, const struct frame *frame);
void ports_stop(struct port_table *ports);
