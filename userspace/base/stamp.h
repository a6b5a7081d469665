/*
 * A text in every program, with a digest of the headers that lay out their messages. Two programs
 * with the same stamp understand each other.
 */
#pragma once

extern const char build_stamp[];
