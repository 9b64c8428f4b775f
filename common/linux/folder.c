#include "common/linux/folder.h"

#include "common/alloc/alloc.h"
#include "common/linux/path.h"

#include <dirent.h>
#include <fts.h>
#include <stdio.h>

DEFINE_CLEANUP(FTS *, fts_close)

int folder_list(int folder, struct string_list *names, struct error *error)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, NULL, alphasort);
    if (count < 0)
        return error_errno(error, "cannot list a folder");
    for (int i = 0; i < count; i++) {
        if (!path_is_dots(entries[i]->d_name))
            string_list_add(names, entries[i]->d_name);
        free(entries[i]);
    }
    return 0;
}

int folder_remove(int folder, const char *name, struct error *error)
{
    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return error_errno(error, "cannot remove %s", name);

    /* fts(3) needs no descriptor for each level, however deep an archive has nested its folders. */
    AUTO_FREE char *path = alloc_printf("/proc/self/fd/%d/%s", folder, name);
    CLEANUP(fts_close_at) FTS *walk = alloc_checked(fts_open((char *[]){path, NULL}, FTS_PHYSICAL, NULL));
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info != FTS_D && remove(entry->fts_accpath) < 0)
            return error_errno(error, "cannot remove %s", entry->fts_name);
    return errno ? error_errno(error, "cannot remove %s", name) : 0;
}

int folder_clear(int folder, struct error *error)
{
    AUTO_STRING_LIST struct string_list names = {0};
    if (folder_list(folder, &names, error) < 0)
        return -error->number;
    for (size_t i = 0; i < names.count; i++)
        if (folder_remove(folder, names.items[i], error) < 0)
            return -error->number;
    return 0;
}
