#include "worker/images/command.h"

#include "worker/images/draft.h"
#include "worker/images/import.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum {
    EXIT_USAGE = 2,
};

#define ROW "%-32s %10s  %s\n"

static void print_image(const char *store, const char *name)
{
    struct error error;
    CLEANUP(image_close_at) struct image *image = NULL;
    if (image_open(store, name, &image, &error) < 0) {
        printf(ROW, name, "-", error.message);
        return;
    }
    char size[32], date[32] = "";
    snprintf(size, sizeof size, "%.1f MiB",
             json_number_value(json_object_get(image->record, "bytes")) / (1 << 20));
    time_t imported = json_integer_value(json_object_get(image->record, "imported_at"));
    struct tm parts;
    if (gmtime_r(&imported, &parts))
        strftime(date, sizeof date, "%FT%TZ", &parts);
    printf(ROW, name, size, date);
}

static void print_list(const char *store)
{
    AUTO_STRING_LIST struct string_list names = {0};
    store_list(store, &names);
    printf(ROW, "NAME", "SIZE", "IMPORTED");
    printf(ROW, STORE_HOST_IMAGE, "-", "built in");
    for (size_t i = 0; i < names.count; i++)
        print_image(store, names.items[i]);
}

static int fail(const char *action, const char *name, struct error *error)
{
    /* It may quote an archive, which must not drive the terminal. */
    error_wrap(error, "cannot %s %.100s", action, name);
    for (char *at = error->message; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    fprintf(stderr, "sandq-worker: %s\n", error->message);
    return EXIT_FAILURE;
}

int image_command(const struct settings *settings, const char *const *words, size_t count)
{
    AUTO_FREE char *store = store_place(settings);
    struct error error;
    if (count == 1 && strcmp(words[0], "list") == 0) {
        print_list(store);
        return EXIT_SUCCESS;
    }
    if (count == 2 && strcmp(words[0], "remove") == 0)
        return store_remove(store, words[1], &error) < 0 ? fail(words[0], words[1], &error) : EXIT_SUCCESS;
    if (count == 3 && strcmp(words[0], "import") == 0) {
        umask(022);
        if (image_import(store, words[1], words[2], &error) < 0)
            return fail(words[0], words[1], &error);
        printf("imported %s into %s\n", words[1], store);
        return EXIT_SUCCESS;
    }
    fputs("usage: sandq-worker image (import NAME SOURCE | list | remove NAME)\n", stderr);
    return EXIT_USAGE;
}
