#include "worker/guest/agent/processes/terminal.h"

#include "worker/guest/agent/usage/gvisor.h"
#include "worker/guest/confine/confine.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>

/* With IUTF8, a backspace erases a whole character. */
static int expect_utf8(int fd)
{
    struct termios modes;
    if (tcgetattr(fd, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    return tcsetattr(fd, TCSANOW, &modes);
}

/* gVisor cannot open the slave through the master. */
static int open_slave(int master)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    if (!gvisor_is_in_use())
        return ioctl(master, TIOCGPTPEER, flags);
    const char *name = ptsname(master);
    confine_begin_as_user();
    int fd = name ? open(name, flags) : -1;
    confine_end_as_user();
    return fd;
}

int terminal_open(struct window_size size, int *ours, int *theirs)
{
    confine_begin_as_user();
    *ours = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    confine_end_as_user();
    if (*ours < 0 || unlockpt(*ours) < 0)
        return -1;
    *theirs = open_slave(*ours);
    return *theirs < 0 || expect_utf8(*theirs) < 0 ? -1 : terminal_resize(*theirs, size);
}

int terminal_resize(int fd, struct window_size size)
{
    return ioctl(fd, TIOCSWINSZ, &(struct winsize){.ws_row = size.rows, .ws_col = size.columns});
}
