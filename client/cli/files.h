/* Files that go into a sandbox with a job, and those that come back with its result. */
#pragma once

#include "common/protocol/json_text.h"

/* Reading stops here. No record is larger, whatever max-record-bytes says. */
enum {
    MAX_LOCAL_FILE_BYTES = 128 << 20,
};

/* An entry of a job's `files`, from "FILE[:PATH]"; or NULL. */
json_t *file_to_send(const char *operand, struct error *error);

/* Saves an entry of a result's `files` beneath `folder`, and nowhere else whatever its path says. */
int file_save_collected(const json_t *file, const char *folder, struct error *error);
