/* What foreread stats prints for people. `named` says that a server was asked for names. */
#pragma once

#include "cli/shared/snapshot.h"

/* As much as fits the terminal, or 24 lines: the tables that matter least are cut first. */
void screen_print(struct snapshot *snapshot, const char *path, bool named);

void screen_print_all(const struct snapshot *snapshot, const char *path);
