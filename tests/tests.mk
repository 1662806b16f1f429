# Tests and lint. docs/testing.md says what each target covers.
JOBS ?= $(shell nproc)
SUITES ?= $(filter-out tests/valgrind.bats tests/pgvector.bats,$(wildcard tests/*.bats))
# A suite spends about half of its time waiting for the disk or a server.
BATS = BUILD=$(BUILD) bats --jobs $$((2 * $(JOBS))) --no-parallelize-within-files --timing \
    --print-output-on-failure $(TAGS)
TALLIED = scripts/tally $(MAKE) --silent --keep-going --jobs $(JOBS) --output-sync=target

UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
SIMULATOR_SOURCES := $(filter-out %/failed_check.c,$(wildcard tests/sim/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(UNIT_SOURCES))
HELPER_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/helpers/*.c))

TEST_PACKAGES := build-essential pkg-config liburing-dev libncurses-dev libpq-dev libseccomp-dev \
    libjemalloc2 libcmocka-dev bats parallel strace util-linux-extra perl libio-aio-perl python3 postgresql \
    postgresql-server-dev-all sqlite3 jq tmux vmtouch libfaketime
LINT_PACKAGES := $(TEST_PACKAGES) libfuse3-dev clang clang-format clang-tidy clang-tools shellcheck mypy
FULL_PACKAGES := $(LINT_PACKAGES) libclang-rt-dev e2fsprogs btrfs-progs git python3-matplotlib \
    prometheus prometheus-node-exporter curl \
    debhelper lintian fakeroot man-db bash-completion systemd libcap2-bin \
    gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user musl-tools rpm cpio valgrind llvm iproute2 openssl

FULL_TARGETS := test-full-suites test-newest-postgres test-asan test-valgrind test-fuzz test-musl \
    test-aarch64 test-tsan
NEWEST_POSTGRES ?= /var/tmp/foreread-postgres-18

.PHONY: test test-full lint all-packages test-programs test-unit test-suites test-postgres \
    $(FULL_TARGETS) $(UNIT_TESTS:=.run)

include tests/fuzz/fuzz.mk

test:
	@scripts/need-packages $(TEST_PACKAGES)
	+@$(TALLIED) test-suites test-unit

test-full: all-packages
	+@$(TALLIED) $(FULL_TARGETS)

lint:
	@scripts/need-packages $(LINT_PACKAGES)
	@CC='$(CC)' scripts/lint $(OWN_CFLAGS) -DFOREREAD_CHECKS -DFOREREAD_SIMULATION

all-packages:
	@scripts/need-packages $(FULL_PACKAGES)

# All that the bats suites run. Other makefiles add to it.
test-programs: all $(HELPER_PROGRAMS) $(addprefix $(BUILD)/tests/,bench/records bench/confined \
    virtual/libforeread.so faults/libforeread.so)

-include tests/hosts/hosts.mk

# The objects of the release, with a virtual clock in front of shim/os/. The second has a bug too.
VIRTUAL_PARTS := $(LIBRARY_PARTS) $(BUILD)/tests/virtual/os.o
LINK_VIRTUAL = $(LINK_LIBRARY) \
    -Wl,--wrap=os_call,--wrap=clock_start,--wrap=clock_now_ns,--wrap=read_path_end,--wrap=lifecycle_forked \
    -Wl,--wrap=io_workers_awaited_queue,--wrap=delegation_end_wait,--wrap=budget_allows_scout \
    -Wl,--wrap=scout_note_read
$(BUILD)/tests/virtual/os.o: LATE_CFLAGS += -U_FORTIFY_SOURCE
$(BUILD)/tests/virtual/libforeread.so: $(VIRTUAL_PARTS)
	$(LINK_VIRTUAL)

$(BUILD)/tests/faults/injected.o: LATE_CFLAGS += $(BOUNDS_CFLAGS)
$(BUILD)/tests/faults/libforeread.so: $(VIRTUAL_PARTS) $(BUILD)/tests/faults/injected.o
	$(LINK_VIRTUAL) -Wl,--wrap=stream_follow

# The checking build: invariants are checked, and the simulator can switch mechanisms off.
$(BUILD)/checking/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(OWN_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(BOUNDS_CFLAGS) -DFOREREAD_CHECKS -DFOREREAD_SIMULATION \
	    -DFD_SLOTS=8 -DUNSEEN_SLOTS=512 -DSIGNAL_STACKS=2 \
	    -DPER_THREAD='__attribute__((section("shim_threads")))' \
	    -MMD -MP -c $< -o $@

checking = $(patsubst %.c,$(BUILD)/checking/%.o,$(1))

# The real shim, but for libc's entry points and the kernel. Its variables are copied often, and the
# compiler's checks would add their own.
SIMULATED_SOURCES := $(filter-out shim/hooks/% $(addprefix shim/os/,kernel.c clock.c string.c),$(SHIM_SOURCES))
$(call checking,$(SIMULATED_SOURCES)): BOUNDS_CFLAGS =
$(BUILD)/checking/shim/backend/uring.o: OWN_CFLAGS += -DWITHOUT_LIBURING
$(BUILD)/checking/shim.o: $(call checking,$(SIMULATED_SOURCES)) tests/sim/shim.ld
	$(CC) -r -nostdlib -o $@ -T tests/sim/shim.ld $(filter %.o,$^)

$(UNIT_TESTS): %: %.o $(BUILD)/checking/shim.o $(call checking,$(SIMULATOR_SOURCES) $(POLICY_SOURCES)) \
    $(DISGUISE)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=engine_handle -o $@ $^ -lcmocka -lm -pthread

$(BUILD)/tests/unit/comparison_test: $(BUILD)/checking/cli/trial/comparison.o

$(HELPER_PROGRAMS): %: %.o $(call objects,$(POLICY_SOURCES) tests/sim/failed_check.c)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

test-unit: $(UNIT_TESTS:=.run)
$(UNIT_TESTS:=.run): %.run: %
	@CMOCKA_MESSAGE_OUTPUT=TAP $(EMULATOR) $<

test-postgres: SUITES = $(wildcard tests/postgres*.bats)
# Debian has no pgvector, so it is tested where conda-forge's is installed.
test-newest-postgres: SUITES = tests/pgvector.bats $(wildcard tests/postgres*.bats)
test-newest-postgres: export PG_BINDIR = $(NEWEST_POSTGRES)/bin
test-valgrind: SUITES = tests/valgrind.bats
# The tag is on those that need packaging tools, FUSE and loop devices, or much time.
test-suites test-newest-postgres: TAGS = --filter-tags '!full'
test-full-suites: TAGS = --filter-tags full
test-full-suites: bench-tools
test-suites test-full-suites test-postgres test-newest-postgres test-valgrind: test-programs
	$(BATS) $(SUITES)
