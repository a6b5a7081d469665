/* Finds what kinds of operation a GraphQL document defines. */
#pragma once

#include <stdbool.h>

/*
 * Takes valid UTF-8. Returns NULL and sets `is_query` if every server would find the same
 * definitions in it, and otherwise a static text that says why not.
 */
const char *graphql_document_read(const char *text, bool *is_query);
