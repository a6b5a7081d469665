/* What a workload holds in place of a secret. */
#pragma once

/*
 * A text with the value's length, well-known prefix and kind of alphabet, and never the value
 * itself, unless that is empty. It depends on those three and on `name` alone, so it is the same in
 * every run and is no help in guessing the value. The caller frees it.
 */
char *placeholder_make(const char *name, const char *value);
