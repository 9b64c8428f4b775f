/*
 * The file operations that are built into the agent. A subprocess's first argument is the verb. It exits with
 * 0 or an errno, and answers on its standard output. Numbers are decimal, and an empty one is absent.
 *
 * An entry is a struct file_metadata, then a name and a link's target, each ending in a NUL.
 */
#pragma once

#include "worker/guest/channel/launch.h"

#include <errno.h>
#include <stdint.h>

/* SUBPROCESS_FILE_OP             arguments                      answer */
#define FILE_REPLACE "replace" /* path mode size                 metadata; the input is the content */
#define FILE_PATCH "patch"     /* path mode size offset          likewise; with no offset, it appends */
#define FILE_READ "read"       /* path offset length most flag   metadata, bytes; see below */
#define FILE_STAT "stat"       /* path flag                      an entry; the flag follows a link */
#define FILE_LIST "list"       /* path name count                the entries that sort after that name */
#define FILE_MKDIR "mkdir"     /* path flag flag mode            the flags: parents, and it may exist */
#define FILE_CHMOD "chmod"     /* path mode */
#define FILE_REMOVE "remove"   /* path flag                      the flag: with all that is in it */
#define FILE_LINK "link"       /* path target */
#define FILE_MOVE "move"       /* path path */
#define FILE_RESET "reset"     /* path                           leaves an empty folder there */
#define FILE_PACK "pack"       /* path                           an archive of that folder; see below */
#define FILE_UNPACK "unpack"   /* size flag                      reads an archive; the flag wipes first */

#define FILE_REMOVE_UNCHANGED "remove-unchanged" /* path inode size changed_ns, which must still be true */

/* With no path, FILE_PACK takes these and the working directory. They are also what is wiped. */
#define FILE_WRITABLE_FOLDERS AGENT_DISK_DIR, SANDBOX_HOME, "/dev/shm"

/*
 * FILE_READ ends with EFBIG, after the metadata, if more than `most` bytes of the file are asked for, and
 * sends one byte more than that of a file which has grown meanwhile. Its flag refuses a link.
 */

/* SUBPROCESS_BUNDLE. Each takes a path relative to AGENT_BUNDLE_DIR, and a flag for a writable bundle. */
#define BUNDLE_ADD "add"
#define BUNDLE_PUT "put" /* and then: path mode size; the input is the content */
#define BUNDLE_REMOVE "remove"

#define FILE_FLAG(condition) ((condition) ? "1" : "")

#define FILE_LAST_MS INT64_C(253402300799999) /* of the year 9999; a file's owner can give it any time */

/* Failures that have no errno of their own. */
enum {
    ERRNO_NOT_A_FILE = EMEDIUMTYPE,
    ERRNO_NOT_A_FOLDER = ENOTNAM,
    ERRNO_CHANGED = ESTALE,
    ERRNO_NO_BUNDLES = ENOMEDIUM, /* AGENT_BUNDLE_DIR is not the agent's */
};

struct file_metadata {
    int64_t size;
    int64_t modified_ms;
    int64_t inode, changed_ns;
    uint32_t mode;         /* with the type; 0 for an entry that has gone while it was being listed */
    uint32_t is_removable; /* for FILE_READ with its flag: the user may write to its folder */
};
