/* Directories of certificates, with the caller's own rights. Each returns 0 or a negative errno. */
#pragma once

/* Copies the files, links and directories in `from`, but for those that the caller cannot read. */
int tree_copy(const char *from, const char *to);

/* Removes the files and links below `path`. Its directories stay, since they may be mounted. */
int tree_empty(const char *path);
