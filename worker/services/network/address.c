#include "worker/services/network/address.h"

#include "common/base/cleanup.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum {
    IPV4_AT = 12, /* the byte at which the IPv4 address starts */
    IPV4_PREFIX_BITS = IPV4_AT * 8,
    ADDRESS_BITS = 128,
};

static const struct address mapped_prefix = {{[10] = 0xFF, [11] = 0xFF}};
static const struct address nat64_prefix = {{0x00, 0x64, 0xFF, 0x9B}};

#define LOOPBACK "a loopback address"
#define PRIVATE "a private address"
#define LINK_LOCAL "a link-local address"
#define MULTICAST "a multicast address"
#define RESERVED "a reserved address"

/* After IANA's registries of special-purpose addresses. The first range that holds an address decides. */
static const struct {
    const char *range;
    const char *kind;
} kinds[] = {
    {"0.0.0.0/8", RESERVED},
    {"10.0.0.0/8", PRIVATE},
    {"100.64.0.0/10", "a carrier-grade NAT address"},
    {"127.0.0.0/8", LOOPBACK},
    {"168.63.129.16", RESERVED}, /* public in form, but Azure's channel to a machine's host */
    {"169.254.0.0/16", LINK_LOCAL},
    {"172.16.0.0/12", PRIVATE},
    {"192.0.0.0/24", RESERVED},
    {"192.0.2.0/24", RESERVED},
    {"192.88.99.0/24", RESERVED},
    {"192.168.0.0/16", PRIVATE},
    {"198.18.0.0/15", RESERVED},
    {"198.51.100.0/24", RESERVED},
    {"203.0.113.0/24", RESERVED},
    {"224.0.0.0/4", MULTICAST},
    {"240.0.0.0/4", RESERVED},
    {"0.0.0.0/0", NULL},

    {"::1", LOOPBACK},
    {"fc00::/7", PRIVATE},
    {"fe80::/10", LINK_LOCAL},
    {"ff00::/8", MULTICAST},
    {"2001::/23", RESERVED}, /* with Teredo, which like 6to4 below can wrap any IPv4 address */
    {"2001:db8::/32", RESERVED},
    {"2002::/16", RESERVED},
    {"3fff::/20", RESERVED},
    {"2000::/3", NULL},
};

static bool is_ipv4(const struct address *address)
{
    return memcmp(address, &mapped_prefix, IPV4_AT) == 0;
}

static struct address of_ipv4(const void *four_bytes)
{
    struct address address = mapped_prefix;
    memcpy(address.bytes + IPV4_AT, four_bytes, sizeof(struct in_addr));
    return address;
}

bool address_parse(const char *text, struct address *address)
{
    /* inet_aton() would also take an address with anything after a space. */
    struct in_addr ipv4;
    if (text[strspn(text, "0123456789abcdefABCDEFxX.")] != '\0' || !inet_aton(text, &ipv4))
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    *address = of_ipv4(&ipv4);
    return true;
}

void address_format(const struct address *address, char text[INET6_ADDRSTRLEN])
{
    if (is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + IPV4_AT, text, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, address->bytes, text, INET6_ADDRSTRLEN);
}

bool address_from_socket(const struct sockaddr *socket, struct address *address)
{
    if (socket && socket->sa_family == AF_INET)
        *address = of_ipv4(&((const struct sockaddr_in *)socket)->sin_addr);
    else if (socket && socket->sa_family == AF_INET6)
        memcpy(address->bytes, &((const struct sockaddr_in6 *)socket)->sin6_addr, sizeof address->bytes);
    else
        return false;
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port, struct sockaddr_storage *socket)
{
    if (is_ipv4(address)) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&ipv4.sin_addr, address->bytes + IPV4_AT, sizeof ipv4.sin_addr);
        memcpy(socket, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&ipv6.sin6_addr, address->bytes, sizeof ipv6.sin6_addr);
    memcpy(socket, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}

struct address address_unwrap(const struct address *address)
{
    return memcmp(address, &nat64_prefix, IPV4_AT) == 0 ? of_ipv4(address->bytes + IPV4_AT) : *address;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool address_range_parse(const char *text, struct address_range *range)
{
    char first[INET6_ADDRSTRLEN];
    size_t size = strcspn(text, "/");
    if (size >= sizeof first)
        return false;
    snprintf(first, sizeof first, "%.*s", (int)size, text);

    struct address_range parsed = {.prefix_bits = ADDRESS_BITS};
    struct in_addr ipv4;
    bool dotted = inet_pton(AF_INET, first, &ipv4) == 1;
    if (dotted)
        parsed.first = of_ipv4(&ipv4);
    else if (inet_pton(AF_INET6, first, parsed.first.bytes) != 1)
        return false;

    if (text[size] == '/') {
        const char *bits = text + size + 1;
        size_t digits = strspn(bits, "0123456789");
        if (digits == 0 || digits > 3 || bits[digits] != '\0')
            return false;
        parsed.prefix_bits = (unsigned)strtoul(bits, NULL, 10) + (dotted ? IPV4_PREFIX_BITS : 0);
    }
    if (parsed.prefix_bits > ADDRESS_BITS)
        return false;
    *range = parsed;
    return true;
}

bool address_range_holds(const struct address_range *range, const struct address *address)
{
    size_t whole = range->prefix_bits / 8;
    unsigned rest = range->prefix_bits % 8;
    if (is_ipv4(address) != is_ipv4(&range->first) || memcmp(&range->first, address, whole) != 0)
        return false;
    return rest == 0 || (range->first.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0;
}

const char *address_special_kind(const struct address *address)
{
    const struct address real = address_unwrap(address);
    for (size_t i = 0; i < LENGTH_OF(kinds); i++) {
        struct address_range range;
        if (address_range_parse(kinds[i].range, &range) && address_range_holds(&range, &real))
            return kinds[i].kind;
    }
    return RESERVED;
}
