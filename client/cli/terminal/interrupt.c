#include "client/cli/terminal/interrupt.h"

#include "client/cli/terminal/message.h"
#include "client/cli/terminal/raw_mode.h"
#include "common/base/cleanup.h"

#include <signal.h>

static volatile sig_atomic_t deferring, noted;

static void on_signal(int number)
{
    /* A second SIGPIPE or SIGHUP does not mean that the user wants to skip the clean-up. */
    bool is_repeated = noted && number != SIGPIPE && number != SIGHUP;
    if (!deferring || is_repeated) {
        raw_mode_leave();
        _exit(EXIT_SIGNAL_BASE + number);
    }
    if (!noted)
        noted = number;
}

void interrupt_catch(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < LENGTH_OF(numbers); i++) {
        struct sigaction before;
        sigaction(numbers[i], NULL, &before);
        bool is_under_nohup = numbers[i] == SIGHUP && before.sa_handler == SIG_IGN;
        if (!is_under_nohup)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
}

void interrupt_defer(void)
{
    deferring = true;
}

int interrupt_signal(void)
{
    return noted;
}

void interrupt_forget(void)
{
    noted = 0;
}
