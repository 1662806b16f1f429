# liburing goes in statically and hidden, since the host may bring its own.
LIBURING := $(wildcard $(shell $(CC) $(CFLAGS) $(LDFLAGS) -print-file-name=liburing.a))

ifneq ($(LIBURING),)
SHIM_LIBS += $(LIBURING) -Wl,--exclude-libs,liburing.a
# Installing liburing later brings the back end in without a `make clean`.
$(BUILD)/shim/backend/uring.o: $(LIBURING)
else
$(BUILD)/shim/backend/uring.o: LATE_CFLAGS += -DWITHOUT_LIBURING
$(BUILD)/shim/backend/uring.o: | say-no-liburing
.PHONY: say-no-liburing
say-no-liburing:
	@echo "No liburing.a (Debian: liburing-dev): in this build, the io_uring back end falls back to fadvise."
endif
