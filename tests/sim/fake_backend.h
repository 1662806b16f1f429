/*
 * The engine in a PostgreSQL backend whose memory is an image. It is for one source file of a test.
 */
#pragma once

#include "policy/engine.h"
#include "tests/sim/fake_platform.h"

static struct device devices[STATE_DEVICES];
static struct traffic traffic[STATE_DEVICES];
static _Atomic uint64_t rate_clock;
static struct fake_platform fake;
static struct reader reader;
static uint64_t now_ns;
static const struct image backend_image = {fake.image, FAKE_IMAGE};
static const struct settings settings = {
    .postgres = POSTGRES_ON, .limits = {DEFAULT_DEPTH, DEFAULT_WINDOW, DEFAULT_OVERREAD, 0}};
static const struct engine engine = {.settings = &settings,
                                     .platform = &fake.platform,
                                     .devices = &devices,
                                     .traffic = &traffic,
                                     .rate_clock = &rate_clock};

static inline void start_backend(void)
{
    fake_platform_free(&fake);
    memset(&fake, 0, sizeof fake);
    memset(devices, 0, sizeof devices);
    memset(traffic, 0, sizeof traffic);
    fake.platform = fake_platform_functions;
    fake.split = true;
    fake.program = "postgres";
    reader = (struct reader){.id = 1};
    now_ns = SECOND;
}
