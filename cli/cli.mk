# The foreread command, and installation.
PREFIX ?= /usr/local
# For a target that has no ncurses, such as that of `make musl`, give NCURSES_LIBS= with no value.
# The command is then built without `foreread top`.
NCURSES_LIBS ?= -lncursesw -ltinfo

# Only libpq's header is needed here. The command loads the library when it is to ask a server.
LIBPQ_INCLUDE ?= $(or $(shell pg_config --includedir),$(error libpq's header was not found. \
    Install libpq-dev (Debian) or libpq-devel (Fedora), or set LIBPQ_INCLUDE))
$(BUILD)/cli/shared/postgres/connection.o: LATE_CFLAGS += -idirafter $(LIBPQ_INCLUDE)

CLI_SOURCES := $(filter-out cli/top/$(if $(NCURSES_LIBS),absent,top).c,$(sort $(shell find cli -name '*.c'))) \
    $(COMMON_SOURCES) policy/bounds.c

.PHONY: install uninstall
all: $(BUILD)/foreread

$(BUILD)/foreread: $(call objects,$(CLI_SOURCES))
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -ldl -lm -pthread $(NCURSES_LIBS)

# The command finds the library from its own place, so PREFIX is not built in.
# install(1) replaces a file rather than writing into it, which running hosts would not survive.
ROOT = $(DESTDIR)$(PREFIX)
MONITORING := alerts.yml dashboard.json
install: all
	install -D -m 755 $(BUILD)/foreread "$(ROOT)/bin/foreread"
	install -D -m 644 $(BUILD)/libforeread.so "$(ROOT)/lib/foreread/libforeread.so"
	install -D -m 644 docs/man/foreread.1 "$(ROOT)/share/man/man1/foreread.1"
	install -D -m 644 docs/man/foreread.7 "$(ROOT)/share/man/man7/foreread.7"
	install -D -m 644 cli/completion.bash "$(ROOT)/share/bash-completion/completions/foreread"
	install -D -m 644 -t "$(ROOT)/share/foreread" $(addprefix examples/deploy/monitoring/,$(MONITORING))

uninstall:
	rm -f "$(ROOT)/bin/foreread" "$(ROOT)/lib/foreread/libforeread.so" \
	    "$(ROOT)/share/man/man1/foreread.1" "$(ROOT)/share/man/man7/foreread.7" \
	    "$(ROOT)/share/bash-completion/completions/foreread" \
	    $(foreach file,$(MONITORING),"$(ROOT)/share/foreread/$(file)")
	for folder in "$(ROOT)/lib/foreread" "$(ROOT)/share/foreread"; do \
	    [ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; \
	done
