/* `sandq status` */
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/exit_code.h"
#include "client/cli/request.h"
#include "client/cli/status_view.h"

#include <poll.h>

enum {
    REFRESH_MS = 2000,
    SESSIONS_ASKED = 50,
    ROWS_IN_A_PIPE = 1000,
};

/* Lines do not wrap while a screen is drawn, so that it takes the rows that were counted. */
#define BEGIN_SCREEN "\033[H\033[J\033[?7l"
#define END_SCREEN "\033[?7h"

static void draw(const struct settings *settings, const json_t *cluster, const json_t *sessions)
{
    bool is_terminal = isatty(STDOUT_FILENO);
    AUTO_JSON json_t *size = console_size();
    fputs(is_terminal ? BEGIN_SCREEN : "", stdout);
    status_print_screen(settings, cluster, sessions,
                        is_terminal ? (size_t)json_int64(json_member(size, "rows"), 0) : ROWS_IN_A_PIPE);
    fputs(is_terminal ? END_SCREEN : "\n", stdout);
}

static int refresh(struct request *request)
{
    json_t *answer = NULL;
    int exit_code = request_data(request, "cluster.status", &answer);
    if (exit_code != 0 || request->invocation->json)
        return exit_code;
    AUTO_JSON json_t *cluster = json_incref(answer);
    AUTO_JSON json_t *listing =
        request_new_job(request, "session.list", (const char *const[]){"tenant", NULL});
    json_object_set_new(listing, "limit", json_integer(SESSIONS_ASKED));
    exit_code = request_exchange(request, listing);
    if (exit_code == 0)
        draw(&request->invocation->settings, cluster, request_datum(request, "sessions"));
    return exit_code;
}

/* Once it has had an answer it outlasts outages, which are when people watch. */
static int watch(struct request *request)
{
    static char screen[1 << 16]; /* written at once, it does not flicker */
    setvbuf(stdout, screen, _IOFBF, sizeof screen);
    int exit_code = refresh(request);
    if (exit_code != 0)
        return exit_code;
    while (fflush(stdout) == 0) {
        poll(NULL, 0, REFRESH_MS);
        refresh(request);
    }
    return EXIT_TROUBLE;
}

int command_status(struct invocation *invocation)
{
    AUTO_REQUEST struct request request = {.invocation = invocation};
    if (invocation->watch)
        return watch(&request);
    json_t *cluster = NULL;
    int exit_code = request_data(&request, "cluster.status", &cluster);
    if (exit_code == 0 && !invocation->json)
        status_print(&invocation->settings, cluster);
    return exit_code;
}
