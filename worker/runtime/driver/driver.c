#include "worker/runtime/driver/driver.h"

#include "worker/guest/channel/frame.h"

#include <sys/socket.h>

int driver_make_channel(int ends[2], struct error *error)
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(error, "cannot make a channel");
    return 0;
}

void driver_refuse(int agent_end, enum frame_type refusal, const char *reason)
{
    AUTO_BUFFER struct buffer frame = {0};
    frame_append(&frame, refusal, STREAM_SANDBOX, reason, strlen(reason));
    send(agent_end, frame.data, frame.size, MSG_NOSIGNAL | MSG_DONTWAIT);
}
