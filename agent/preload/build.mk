# Builds libphasor-preload.so, and the parts from which phasor-wrap builds it for other prefixes.

PRELOAD_PARTS := $(addprefix $(BUILD)/share/phasor/,build-preload stubs.S preload.o)

.PHONY: install-preload
all: $(BUILD)/lib/libphasor-preload.so
install: install-preload

$(BUILD)/obj/agent/preload/%.o: AGENT_FLAGS += -Iagent

$(BUILD)/share/phasor/preload.o: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard agent/preload/*.c))
	@mkdir -p $(@D)
	$(CC) -r -nostdlib $^ -o $@

$(BUILD)/share/phasor/stubs.S: agent/preload/stubs.S
	install -D -m 644 $< $@

$(BUILD)/share/phasor/build-preload: agent/preload/build-preload
	install -D -m 755 $< $@

# phasor-wrap runs build-preload.
$(WRAP_ARCHIVES): | $(PRELOAD_PARTS)

$(BUILD)/lib/libphasor-preload.so: $(PRELOAD_PARTS) $(WRAP_ARCHIVES)
	CC='$(CC)' $< $(BUILD)

# Built in place, since the prefix may hold wrappers of a site's own.
install-preload: $(PRELOAD_PARTS) install-wrappers
	CC='$(CC)' $< $(DESTDIR)$(PREFIX)
	install -D -m 755 -t $(DESTDIR)$(PREFIX)/share/phasor $(filter %-preload,$(PRELOAD_PARTS))
	install -m 644 -t $(DESTDIR)$(PREFIX)/share/phasor $(filter-out %-preload,$(PRELOAD_PARTS))
