/* Directories of certificates, with the caller's own rights. Each returns 0 or a negative errno. */
#pragma once

/* Copies files, links and directories. What the caller cannot read is left empty, to mount on. */
int tree_copy(const char *from, const char *to);

/* Removes the files and links below `path`. Its directories stay, since they may be mounted. */
int tree_empty(const char *path);
