# Builds the libraries that Kokkos and NVTX load. They need no header of either.

ANNOTATION_LIBRARIES := $(BUILD)/lib/libphasor-kokkos.so $(BUILD)/lib/libphasor-nvtx.so
ANNOTATION_OBJECTS := $(BUILD)/obj/agent/annotations

.PHONY: install-annotations
all: $(ANNOTATION_LIBRARIES)
install: install-annotations

$(ANNOTATION_OBJECTS)/%.o: AGENT_FLAGS += -Iagent

$(ANNOTATION_LIBRARIES): $(BUILD)/lib/libphasor-%.so: $(ANNOTATION_OBJECTS)/%.o \
		$(ANNOTATION_OBJECTS)/ranges.o $(ANNOTATION_OBJECTS)/names.o $(BUILD)/lib/$(AGENT_SONAME)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,nodelete,-z,now,-z,defs,-rpath,'$$ORIGIN' $^ -o $@

install-annotations: $(ANNOTATION_LIBRARIES)
	install -D -m 755 -t $(DESTDIR)$(PREFIX)/lib $^
