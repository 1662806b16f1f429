/* Untrusted names and large numbers, made fit to print. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* A byte that cannot be shown appears as \xNN. Characters are those of the LC_CTYPE in force. */
enum text_target { TEXT_FOR_TERMINAL, TEXT_FOR_JSON, TEXT_FOR_PROMETHEUS };

void text_write(FILE *out, const char *text, enum text_target target);

/* Fills exactly `columns` of a terminal, dropping the start of a text that is too long. */
void text_write_cell(FILE *out, const char *text, int columns);
int text_columns(const char *text);

/* The width of the terminal behind `out`, or 0 if there is none. */
int terminal_columns(FILE *out);

/* Prints the start of a query's text on standard output, as one indented line. */
void text_print_statement(const char *text);

/* JSON and metrics are UTF-8 whatever the user's locale. */
void text_use_utf8(void);

/* How many letters must change, in any case, to turn one word into the other. */
size_t text_distance(const char *typed, const char *known);

/* The ending that makes "process" agree with this count. */
const char *text_es(uint64_t count);

/* Returned by value, so that several can stand in one printf. */
struct brief {
    char text[24];
};

struct brief brief_count(uint64_t count);
struct brief brief_bytes(uint64_t bytes);
struct brief brief_exact_bytes(uint64_t bytes);
struct brief brief_time(uint64_t nanoseconds);
struct brief brief_seconds(double seconds);
/* For a figure in two's complement. */
struct brief brief_signed(struct brief (*show)(uint64_t), uint64_t figure);

/* These two are for programs, and do not round. */
struct brief exact_count(uint64_t count);
struct brief exact_seconds(uint64_t nanoseconds);
