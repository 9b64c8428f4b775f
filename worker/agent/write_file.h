/* TASK_WRITE_FILE. */
#pragma once

/* Returns 0 or an errno. */
int write_file_main(char **arguments);
