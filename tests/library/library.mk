# `make check-threads` runs the tests of the group `threads` under ThreadSanitizer. Only the
# programs that call the library are built with it, and the mounts are the ordinary ones.

THREADS_BUILD := $(BUILD)/threads
THREADS_PROGRAMS := $(addprefix $(THREADS_BUILD)/tests/src/library-,cancels churn pieces queues threads)
THREADS_SOURCES := $(filter fabric/%,$(CORE_SOURCES)) tests/lib/interpreter.c tests/lib/fixture.c
THREADS_CFLAGS = -std=gnu11 -pthread -g1 -fsanitize=thread

.PHONY: check-threads

$(THREADS_BUILD)/%.o: %.c Makefile | packages
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(THREADS_CFLAGS) -MMD -MP -c -o $@ $<

$(THREADS_PROGRAMS): %: %.o $(THREADS_SOURCES:%.c=$(THREADS_BUILD)/%.o)
	$(CC) $(THREADS_CFLAGS) -o $@ $^ $(LIBS)

check-threads: all $(BUILD)/tests/src/reaper $(THREADS_PROGRAMS)
	LIBRARY_PROGRAMS=$(abspath $(THREADS_BUILD))/tests/src TSAN_OPTIONS=halt_on_error=1 \
		BUILD=$(BUILD) tests/check -g threads
