/* SUBPROCESS_FILE_OP: runs one of the file operations of file_ops.h. */
#pragma once

/* Returns 0 or an errno. */
int file_op_main(char **arguments);
