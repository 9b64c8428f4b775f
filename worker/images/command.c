#include "worker/images/command.h"

#include "worker/images/image_dir.h"
#include "worker/images/import.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum {
    EXIT_USAGE = 2,
};

#define ROW "%-32s %10s  %s\n"

static void print_image(const char *dir, const char *name)
{
    struct error error;
    CLEANUP(image_close_at) struct image *image = NULL;
    if (image_open(dir, name, &image, &error) < 0) {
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

static void print_list(const char *dir)
{
    AUTO_STRING_LIST struct string_list names = {0};
    image_list(dir, &names);
    printf(ROW, "NAME", "SIZE", "IMPORTED");
    printf(ROW, HOST_IMAGE, "-", "built in");
    for (size_t i = 0; i < names.count; i++)
        print_image(dir, names.items[i]);
}

static int fail(const char *action, const char *name, struct error *error)
{
    /* The message may quote an archive, which must not control the terminal. */
    error_wrap(error, "cannot %s %.100s", action, name);
    for (char *at = error->message; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    fprintf(stderr, "sandq-worker: %s\n", error->message);
    return EXIT_FAILURE;
}

int image_command(const struct settings *settings, const char *const *words, size_t count)
{
    AUTO_FREE char *dir = image_dir_path(settings);
    struct error error;
    if (count == 1 && strcmp(words[0], "list") == 0) {
        print_list(dir);
        return EXIT_SUCCESS;
    }
    if (count == 2 && strcmp(words[0], "remove") == 0)
        return image_remove(dir, words[1], &error) < 0 ? fail(words[0], words[1], &error) : EXIT_SUCCESS;
    if (count == 3 && strcmp(words[0], "import") == 0) {
        umask(022);
        if (image_import(dir, words[1], words[2], &error) < 0)
            return fail(words[0], words[1], &error);
        printf("imported %s into %s\n", words[1], dir);
        return EXIT_SUCCESS;
    }
    fputs("usage: sandq-worker image (import NAME SOURCE | list | remove NAME)\n", stderr);
    return EXIT_USAGE;
}
