/* Lets a root worker's sandbox, whose uid owns nothing, stand in for the owner of a folder. */
#pragma once

#include "common/base/error.h"

#include <sys/stat.h>

/*
 * Through the detached mount `tree`, what belongs to `owner`'s user and group is `job_uid`'s, and what
 * `job_uid` makes is stored as theirs. Fails with EOPNOTSUPP where the file system cannot do that.
 */
int idmap_apply(int tree, const struct stat *owner, uid_t job_uid, struct error *error);
