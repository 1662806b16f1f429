# Builds for other systems: musl, RPM distributions and aarch64. docs/safety.md describes them.
VERSION := $(shell sed -n 's/^Version: *//p' platforms/foreread.spec)

.PHONY: musl rpm test-musl test-aarch64

# musl-gcc sees none of the system's headers, and most are glibc's. These few belong to no libc.
MUSL_INCLUDE := $(BUILD)/musl/include
MUSL_MAKE = $(MAKE) BUILD=$(BUILD)/musl CC=musl-gcc NCURSES_LIBS= \
    CPPFLAGS='$(CPPFLAGS) -isystem $(MUSL_INCLUDE)'

$(MUSL_INCLUDE):
	mkdir -p $@
	ln -s $(wildcard $(addprefix /usr/include/,linux asm-generic liburing liburing.h seccomp*.h) \
	    /usr/include/$(shell $(CC) -print-multiarch)/asm) $@

musl: $(MUSL_INCLUDE)
	@command -v musl-gcc >/dev/null || { echo "musl-gcc is missing: install musl-tools" >&2; exit 1; }
	+$(MUSL_MAKE) all

# The same host programs, linked to musl. Only a debugging aid of libseccomp needs glibc.
test-musl: musl
	+$(MUSL_MAKE) host-programs HOST_LIBS="-Wl,--defsym=__fprintf_chk=main \
	    $(foreach name,seccomp uring,$(shell $(CC) -print-file-name=lib$(name).a))"
	$(subst BUILD=$(BUILD),BUILD=$(BUILD)/musl,$(BATS)) --filter-tags '!glibc' \
	    $(patsubst %,tests/%.bats,hosts backend differential lists)

# The source package has the build's requirements. Outside an RPM system, rpm knows of none.
RPM_TOP := $(abspath $(BUILD))/rpm
rpm:
	mkdir -p '$(RPM_TOP)/SOURCES'
	tar -czf '$(RPM_TOP)/SOURCES/foreread-$(VERSION).tar.gz' --transform 's,^,foreread-$(VERSION)/,' \
	    Makefile LICENSE README.md CHANGELOG.md cli common docs examples include platforms policy shim
	rpmbuild -ba --nodeps --define '_topdir $(RPM_TOP)' platforms/foreread.spec

AARCH64_ROOT := $(BUILD)/aarch64/root
$(AARCH64_ROOT):
	scripts/unpack-packages arm64 $@ libcmocka0 libcmocka-dev

# The two that draw hundreds of runs would take minutes under the emulator.
test-aarch64: $(AARCH64_ROOT)
	+$(MAKE) all test-unit BUILD=$(BUILD)/aarch64 NCURSES_LIBS= \
	    UNIT_SOURCES='$(filter-out %/property_test.c %/sweep_test.c,$(UNIT_SOURCES))' \
	    CC=aarch64-linux-gnu-gcc CFLAGS='-O2 -Werror' CPPFLAGS='-isystem $(AARCH64_ROOT)/usr/include' \
	    LDFLAGS='-L$(AARCH64_ROOT)/usr/lib/aarch64-linux-gnu' \
	    EMULATOR='qemu-aarch64 -L /usr/aarch64-linux-gnu \
	        -E LD_LIBRARY_PATH=$(AARCH64_ROOT)/usr/lib/aarch64-linux-gnu'
