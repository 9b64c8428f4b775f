/* IP addresses, and which of them lead somewhere other than the public internet. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* IPv4 is held in its IPv4-mapped form, so that one address has one representation. */
struct address {
    uint8_t bytes[16];
};

struct address_range {
    struct address first;
    unsigned prefix_bits; /* of the 128 */
};

/* Takes every spelling that a resolver would: "127.1", "0x7f000001", "::ffff:127.0.0.1". */
bool address_parse(const char *text, struct address *address);
void address_format(const struct address *address, char text[INET6_ADDRSTRLEN]);

bool address_from_socket(const struct sockaddr *socket, struct address *address);
socklen_t address_to_socket(const struct address *address, uint16_t port, struct sockaddr_storage *socket);

/* Returns the IPv4 address that a NAT64 address leads to, or else the address itself. */
struct address address_unwrap(const struct address *address);

bool address_equal(const struct address *a, const struct address *b);

/* ADDRESS or ADDRESS/BITS, in the usual spelling only. */
bool address_range_parse(const char *text, struct address_range *range);
bool address_range_holds(const struct address_range *range, const struct address *address);

/* Returns a phrase such as "a loopback address", or NULL for a public address. */
const char *address_special_kind(const struct address *address);
