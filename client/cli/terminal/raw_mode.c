#include "client/cli/terminal/raw_mode.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

enum {
    DEFAULT_COLUMNS = 80,
    DEFAULT_ROWS = 24,
};

static struct termios cooked, raw;
static volatile sig_atomic_t is_raw, resized;

void raw_mode_leave(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &cooked);
    is_raw = false;
}

static void on_fatal_signal(int number)
{
    raw_mode_leave();
    raise(number);
}

/* The shell may have changed the terminal while this process was stopped. */
static void on_continue(UNUSED int number)
{
    int saved = errno;
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    resized = true;
    errno = saved;
}

static void on_resize(UNUSED int number)
{
    resized = true;
}

void raw_mode_enter(void)
{
    static const int fatal[] = {SIGABRT, SIGALRM, SIGBUS,  SIGFPE,  SIGILL,
                                SIGSEGV, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
    if (tcgetattr(STDIN_FILENO, &cooked) < 0)
        return;
    raw = cooked;
    cfmakeraw(&raw);
    atexit(raw_mode_leave);
    for (size_t i = 0; i < LENGTH_OF(fatal); i++)
        sigaction(fatal[i], &(struct sigaction){.sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND},
                  NULL);
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = on_continue, .sa_flags = SA_RESTART}, NULL);
    is_raw = true;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

json_t *terminal_size(void)
{
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = on_resize, .sa_flags = SA_RESTART}, NULL);
    resized = false;
    struct winsize size = {0};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && size.ws_col == 0; fd++)
        ioctl(fd, TIOCGWINSZ, &size);
    return alloc_checked(json_pack("{sisi}", "cols", size.ws_col ? size.ws_col : DEFAULT_COLUMNS, "rows",
                                   size.ws_row ? size.ws_row : DEFAULT_ROWS));
}

bool terminal_was_resized(void)
{
    return resized;
}
