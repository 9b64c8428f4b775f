/* SUBPROCESS_COLLECT: writes each matching file once to standard output, as frames. */
#pragma once

/* Returns 0 or an errno. */
int collect_main(char **globs);
