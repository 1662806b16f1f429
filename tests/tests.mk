# Tests and lint. docs/testing.md says what each target covers.
FUZZ_CC ?= clang
FUZZ_FLAGS ?= -seed=1 -runs=200000 -max_total_time=10
SUITES ?= $(wildcard tests/*.bats)

UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(UNIT_SOURCES))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*_fuzz.c))
HELPER_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/helpers/*.c))

.PHONY: test-programs test-unit test-fuzz test-suites

# All that the bats suites run. Other makefiles add to it.
test-programs: all $(HELPER_PROGRAMS)

-include tests/hosts/hosts.mk

$(UNIT_TESTS): %: %.o $(call objects,$(UNIT_SUPPORT) $(POLICY_SOURCES))
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lcmocka -lm -pthread

$(HELPER_PROGRAMS): %: %.o $(call objects,$(POLICY_SOURCES))
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

$(FUZZERS): $(BUILD)/%: %.c $(POLICY_SOURCES) $(wildcard include/*.h policy/*.h tests/*/*.h)
	@mkdir -p $(@D)
	$(FUZZ_CC) $(OWN_CFLAGS) -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	    -o $@ $(filter %.c,$^)

test-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do CMOCKA_MESSAGE_OUTPUT=TAP $$test || status=1; done; exit $$status

test-fuzz: $(FUZZERS)
	@scripts/fuzz '$(FUZZ_FLAGS)' $^

test-suites: test-programs
	BUILD=$(BUILD) bats --timing --print-output-on-failure $(SUITES)
