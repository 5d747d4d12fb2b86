# Builds libphasor, shared and static, from one object in which only phasor_* is global.

OBJCOPY ?= objcopy
AGENT_SONAME := libphasor.so.1
AGENT_SOURCES := $(wildcard agent/*.c)
AGENT_FLAGS := $(BASE_FLAGS) -fPIC -fno-plt -fvisibility=hidden
AGENT_LIBRARIES := $(addprefix $(BUILD)/lib/,$(AGENT_SONAME) libphasor.so libphasor.a)
SANITIZED_AGENT := $(BUILD)/sanitized/libagent.a

.PHONY: agent install-agent
all: agent
install: install-agent
agent: $(AGENT_LIBRARIES)

# objcopy cannot hide the symbols of an object that is compiled only at link time.
$(BUILD)/obj/agent/%.o: agent/%.c
	@mkdir -p $(@D)
	$(CC) $(AGENT_FLAGS) $(CPPFLAGS) $(CFLAGS) -fno-lto -MMD -MP -c $< -o $@

$(BUILD)/obj/libphasor.o: $(AGENT_SOURCES:%.c=$(BUILD)/obj/%.o)
	$(CC) -r -nostdlib $^ -o $@
	$(OBJCOPY) --localize-hidden $@

# nodelete: threads outlive dlclose, and their totals are closed by code in here.
$(BUILD)/lib/$(AGENT_SONAME): $(BUILD)/obj/libphasor.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -pthread -Wl,-soname,$(@F),-z,nodelete,-z,now,-z,defs $< -o $@

$(BUILD)/lib/libphasor.so: $(BUILD)/lib/$(AGENT_SONAME)
	ln -sf $(<F) $@

$(BUILD)/lib/libphasor.a: $(BUILD)/obj/libphasor.o
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $<

$(BUILD)/sanitized/agent/%.o: agent/%.c
	@mkdir -p $(@D)
	$(CC) $(AGENT_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -MMD -MP -c $< -o $@

$(SANITIZED_AGENT): $(AGENT_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@rm -f $@
	$(AR) rcs $@ $^

install-agent: $(AGENT_LIBRARIES)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include agent/phasor.h agent/phasor_runtime.h
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib $(BUILD)/lib/libphasor.a
	install -m 755 -t $(DESTDIR)$(PREFIX)/lib $(BUILD)/lib/$(AGENT_SONAME)
	ln -sf $(AGENT_SONAME) $(DESTDIR)$(PREFIX)/lib/libphasor.so
	sed 's|@PREFIX@|$(abspath $(PREFIX))|; s|@VERSION@|$(VERSION)|' agent/phasor.pc.in | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/lib/pkgconfig/phasor.pc
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/man/man3 docs/man/phasor_begin.3
	for name in phasor_begin_on phasor_end PHASOR_SCOPE; do \
		ln -sf phasor_begin.3 $(DESTDIR)$(PREFIX)/share/man/man3/$$name.3; done
