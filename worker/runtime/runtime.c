#include "worker/runtime/runtime.h"

#include "worker/runtime/engine/engine_driver.h"
#include "worker/runtime/native/native.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    /* Both ends of the channel, the attachment with libcurl's own pair of sockets, and one call. */
    ENGINE_SANDBOX_DESCRIPTORS = 6,
};

static const struct runtime_driver *find_driver(const char *name, struct error *error)
{
    if (strcmp(name, "native") == 0)
        return &native_driver;
    if (strcmp(name, "docker") == 0 || strcmp(name, "podman") == 0)
        return &engine_driver;
    error_set(error, EINVAL, "there is no runtime \"%s\"; use native, docker or podman", name);
    return NULL;
}

static int lock_state_dir(const char *path, struct error *error)
{
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return error_errno(error, "cannot make the state folder %s", path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot open the state folder %s", path);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? error_set(error, EBUSY, "another worker uses the state folder %s", path)
                                    : error_errno(error, "cannot lock the state folder %s", path);
    return TAKE_FD(fd);
}

int64_t runtime_sandbox_descriptors(const struct settings *settings)
{
    return strcmp(settings->runtime, "native") == 0 ? 1 : ENGINE_SANDBOX_DESCRIPTORS;
}

int runtime_open(struct event_base *base, const struct settings *settings, struct runtime **runtime,
                 struct error *error)
{
    const struct runtime_driver *driver = find_driver(settings->runtime, error);
    AUTO_CLOSE int lock_fd = -1;
    if (!driver || (settings->state_dir && (lock_fd = lock_state_dir(settings->state_dir, error)) < 0) ||
        driver->open(base, settings, runtime, error) < 0)
        return -error->number;
    (*runtime)->default_image = settings->image ? settings->image : driver->default_image;
    (*runtime)->state_lock_fd = TAKE_FD(lock_fd);
    return 0;
}

void runtime_close(struct runtime *runtime)
{
    if (!runtime)
        return;
    int lock_fd = runtime->state_lock_fd;
    runtime->driver->close(runtime);
    close_at(&lock_fd);
}

int runtime_check_health(struct runtime *runtime, struct error *error)
{
    return runtime->driver->check_health(runtime, error);
}

unsigned runtime_unenforced(const struct runtime *runtime)
{
    return runtime->unenforced;
}

const char *runtime_default_image(const struct runtime *runtime)
{
    return runtime->default_image;
}

bool runtime_list_images(struct runtime *runtime, struct string_list *images)
{
    if (runtime->driver->list_images)
        runtime->driver->list_images(runtime, images);
    return runtime->driver->pulls;
}

bool runtime_has_program(const struct runtime *runtime, const char *program)
{
    return !runtime->driver->has_program || runtime->driver->has_program(runtime, program);
}

bool runtime_doctor(const struct settings *settings, FILE *out)
{
    struct error error;
    const struct runtime_driver *driver = find_driver(settings->runtime, &error);
    if (!driver)
        fprintf(out, "%s\n", error.message);
    return driver && driver->doctor(settings, out);
}
