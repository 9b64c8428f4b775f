#include "client/cli/command_line/invocation.h"

#include "common/alloc/alloc.h"

void cli_invocation_release(struct cli_invocation *invocation)
{
    free(invocation->operands);
    string_list_release(&invocation->files);
    string_list_release(&invocation->split_flags);
    settings_release(&invocation->settings);
    json_decref(invocation->setting_flags);
    json_decref(invocation->worker_flags);
    json_decref(invocation->job);
}

void invocation_note_setting(json_t *flags, const char *name, const char *value)
{
    json_array_append_new(flags, alloc_checked(json_pack("[so]", name, json_string_nocheck(value))));
}
