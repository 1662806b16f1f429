/* The settings foreread.mode and foreread.scout, which a user makes inside PostgreSQL. */
#pragma once

/* To be called in the main thread. */
void session_settings_start(void);

/*
 * Asks the server for both, and hands them to the state, so that state_mode() and
 * state_allows_scouts() follow them. It does nothing in an unknown server or another program.
 *
 * Call it only under the guard, after state_refresh() has succeeded, and when the server has just
 * read a file or waited for an I/O worker. session_settings.c says why.
 */
void session_settings_refresh(void);
