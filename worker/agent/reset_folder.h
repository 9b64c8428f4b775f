/* TASK_RESET_FOLDER. It runs in the task's process, and returns its exit code: 0 or an errno. */
#pragma once

/* Removes whatever has the path `arguments[0]`, following no link, and makes an empty folder there. */
int reset_folder_main(char **arguments);
