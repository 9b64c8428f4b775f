/*
 * TCP connections to the sandbox's own ports, over its channel. They are not requests, so they can run beside
 * one. Past INBOUND_MAX_COUNT, a connection waits for another to close.
 */
#pragma once

#include "common/loop/loop.h"
#include "worker/guest/channel/frame.h"

struct port_connection;
struct port_table;
struct sandbox;

enum port_connection_state {
    PORT_CONNECTION_OPEN,    /* or still connecting */
    PORT_CONNECTION_ENDED,   /* nothing more will be received */
    PORT_CONNECTION_REFUSED, /* nothing listens on the port */
};

/* `changed` is run soon after anything has changed. The connection may outlive the sandbox. */
struct port_connection *port_connection_open(struct sandbox *sandbox, uint16_t port, struct trigger *changed);

/* Drops what is still on its way. Accepts NULL. */
void port_connection_close(struct port_connection *connection);

enum port_connection_state port_connection_state(const struct port_connection *connection);

/* What has come and is not yet consumed: a window at most. */
struct slice port_connection_received(const struct port_connection *connection);
void port_connection_consume(struct port_connection *connection, size_t size);

/* Sends as much as the window has room for, and returns how much that was. */
size_t port_connection_send(struct port_connection *connection, struct slice bytes);

/* Nothing more will be sent. May be repeated. */
void port_connection_end(struct port_connection *connection);

/* For sandbox.c. Both accept NULL. False for an invalid frame. */
bool ports_take_frame(struct port_table *ports, const struct frame *frame);
void ports_stop(struct port_table *ports);
