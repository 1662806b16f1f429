/*
 * Invariants. The checking build (-DFOREREAD_CHECKS: unit tests, fuzzers and the sanitized
 * libraries) traps where one fails. They must hold whatever the shared state contains.
 */
#pragma once

#ifdef FOREREAD_CHECKS
#define INVARIANT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define INVARIANT(condition) ((void)sizeof(condition))
#endif
