#include "common/protocol/validation/signals.h"

#include "common/json/text.h"
#include "common/protocol/shape.h"

#include <signal.h>

int signal_from_json(const json_t *value)
{
    if (shape_is_integer(value)) {
        int64_t number = json_int64(value, 0);
        return number >= 1 && number < NSIG ? (int)number : 0;
    }
    const char *name = json_string_value(value);
    if (!name || slice_has_nul(json_slice(value)))
        return 0;
    if (strncasecmp(name, "SIG", strlen("SIG")) == 0)
        name += strlen("SIG");
    for (int number = 1; number < NSIG; number++)
        if (sigabbrev_np(number) && strcasecmp(name, sigabbrev_np(number)) == 0)
            return number;
    return 0;
}
