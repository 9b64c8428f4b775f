/* A configuration file, from its saved bytes to the settings. */
#include "common/base/text_file.h"
#include "common/config/file.h"
#include "common/config/settings.h"
#include "common/redis/address.h"
#include "tests/fuzz/fuzz.h"

enum {
    MAX_TEXT_BYTES = 65536,
};

/* Parsing goes on after a bad value, so that one input tries many. */
static int on_line(void *settings, const char *name, const char *value, struct error *error)
{
    REQUIRE(!strpbrk(name, "\r\n") && !strpbrk(value, "\r\n"));
    error->message[0] = '\0';
    int result = settings_set(settings, PROGRAM_WORKER, name, value, error);
    REQUIRE(result < 0 ? error->message[0] : settings_was_given(settings, name));
    return 0;
}

void fuzz_one(struct slice input)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_SETTINGS struct settings settings = {0};
    struct error error = {0};
    if (text_file_decode(&text, input, MAX_TEXT_BYTES, &error) < 0 ||
        config_file_parse(buffer_slice(&text), on_line, &settings, &error) < 0)
        REQUIRE(error.message[0]);

    CLEANUP(redis_address_release) struct redis_address address = {0};
    if (settings.redis && redis_address_parse(settings.redis, &address, &error) >= 0)
        for (size_t i = 0; i < address.seed_count; i++)
            REQUIRE(address.seeds[i].host[0] && address.seeds[i].port > 0 &&
                    address.seeds[i].port <= UINT16_MAX);
}
