/*
 * Runs several jobs at once from a poll() loop, and prints each one's output as it ends.
 *
 *     cc squares.c $(pkg-config --cflags --libs sandq) -o squares && ./squares [--local]
 */
#include <errno.h>
#include <poll.h>
#include <sandq/sandq.h>
#include <stdio.h>
#include <string.h>

enum {
    JOB_COUNT = 5,
};

static int numbers[JOB_COUNT] = {1, 2, 3, 4, 5};

/* Sends until the client is full, which is no failure. */
static int send_more(sandq_client *client, int *sent)
{
    for (; *sent < JOB_COUNT; ++*sent) {
        char job[64];
        snprintf(job, sizeof job, "{\"code\": \"print(%d ** 2)\"}", numbers[*sent]);
        int status = sandq_submit(client, SANDQ_QUEUE_BULK, job, strlen(job), &numbers[*sent]);
        if (status < 0)
            return status == -EAGAIN ? 0 : status;
    }
    return 0;
}

static int print_arrived(sandq_client *client)
{
    int status;
    for (sandq_result *result; (status = sandq_receive(client, 0, &result)) > 0;
         sandq_result_destroy(result)) {
        const int *number = sandq_result_user_data(result);
        if (strcmp(sandq_result_status(result), "ok") == 0)
            printf("%d squared is %s", *number, sandq_result_stdout(result, NULL));
        else
            printf("%d: %s\n", *number, sandq_result_json(result, NULL));
    }
    return status;
}

int main(int argc, char **argv)
{
    sandq_client *client = sandq_client_new();
    if (!client)
        return 1;
    int local = argc > 1 && strcmp(argv[1], "--local") == 0;
    int status = local ? sandq_connect_local(client, NULL) : sandq_connect(client);

    for (int sent = 0; status == 0 && (sent < JOB_COUNT || sandq_pending(client) > 0);) {
        status = send_more(client, &sent);
        if (status == 0 && poll(&(struct pollfd){.fd = sandq_fd(client), .events = POLLIN}, 1, -1) > 0)
            status = print_arrived(client);
    }
    if (status < 0)
        fprintf(stderr, "%s\n", sandq_error(client));
    sandq_client_destroy(client);
    return status < 0;
}
