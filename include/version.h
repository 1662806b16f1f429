/* The release. The changelog, debian/changelog and platforms/foreread.spec must give the same. */
#pragma once

#define VERSION_MAJOR 1
#define VERSION_MINOR 0
#define VERSION_PATCH 0

/* The release as one number, with a byte each for the last two parts. A state file stores this. */
#define VERSION_NUMBER (VERSION_MAJOR << 16 | VERSION_MINOR << 8 | VERSION_PATCH)
