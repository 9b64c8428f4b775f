/* Removes trees of any depth. It follows no link and enters no mount. Both return 0 or an errno. */
#pragma once

int file_erase(int parent, const char *name);

/* Leaves the folder itself. */
int file_erase_contents(int parent, const char *name);
