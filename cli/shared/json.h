/* Writes JSON on standard output. A `key` of NULL is for an array's element, or the whole. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Takes a value that is valid JSON already. */
void json_literal(const char *key, const char *value);

void json_begin(const char *key, char bracket);
void json_end(char bracket);
void json_string(const char *key, const char *text);
void json_number(const char *key, uint64_t value);
void json_seconds(const char *key, uint64_t nanoseconds);
void json_boolean(const char *key, bool value);
void json_null(const char *key);

/* null unless it is finite. */
void json_real(const char *key, double value);
