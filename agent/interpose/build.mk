# Builds the OpenMP and pthread wrappers, each as a shared library and as a static one for --wrap.

# A wrapper that stands back must jump to the real function, whatever CFLAGS say.
INTERPOSE_COMPILE = $(CC) $(AGENT_FLAGS) $(CPPFLAGS) $(CFLAGS) $(INTERPOSE_FLAGS) -O2 -fno-lto \
	-MMD -MP -c $< -o $@

$(BUILD)/obj/interposed/%.o: agent/%.c
	@mkdir -p $(@D)
	$(INTERPOSE_COMPILE)

$(BUILD)/obj/wrapped/%.o: agent/%.c
	@mkdir -p $(@D)
	$(INTERPOSE_COMPILE) -DINTERPOSE_STATIC

# Takes a name, its sources for both libraries, and those for the shared one alone. The archive has
# one member, so that asking for any symbol brings them all.
define interposer
INTERPOSERS += $1
$(BUILD)/lib/libphasor-$1.so: $(patsubst %,$(BUILD)/obj/interposed/%.o,$2 $3) \
		agent/$1/versions.map $(BUILD)/lib/libphasor.so
	$$(CC) $$(CFLAGS) $$(LDFLAGS) -shared -pthread $$(filter %.o,$$^) -L$$(@D) -lphasor -ldl \
		-Wl,-soname,$$(@F),-z,nodelete,-z,now,-z,defs,-rpath,'$$$$ORIGIN' \
		-Wl,--version-script,agent/$1/versions.map -o $$@

$(BUILD)/lib/libphasor-$1.a: $(patsubst %,$(BUILD)/obj/wrapped/%.o,$2)
	@mkdir -p $$(@D) && rm -f $$@
	$$(CC) -r -nostdlib $$^ -o $(BUILD)/obj/libphasor-$1.o
	$$(OBJCOPY) --localize-hidden $(BUILD)/obj/libphasor-$1.o
	$$(AR) rcs $$@ $(BUILD)/obj/libphasor-$1.o
endef

INTERPOSERS :=
include agent/openmp/build.mk agent/pthread/build.mk
INTERPOSER_FILES := $(foreach name,$(INTERPOSERS),$(addprefix $(BUILD)/lib/,libphasor-$(name).so \
	libphasor-$(name).a pkgconfig/phasor-$(name).pc))

$(INTERPOSERS:%=$(BUILD)/lib/pkgconfig/phasor-%.pc): $(BUILD)/lib/pkgconfig/phasor-%.pc: \
		$(BUILD)/lib/libphasor-%.a $(BUILD)/lib/libphasor.a agent/interpose/write-pkgconfig
	agent/interpose/write-pkgconfig $* $(VERSION) $(BUILD)/lib $(abspath $(BUILD))

.PHONY: interposers install-interposers
all: interposers
install: install-interposers
interposers: $(INTERPOSER_FILES)

install-interposers: $(INTERPOSER_FILES) install-agent
	install -m 755 -t $(DESTDIR)$(PREFIX)/lib $(filter %.so,$^)
	install -m 644 -t $(DESTDIR)$(PREFIX)/lib $(filter %.a,$^)
	for name in $(INTERPOSERS); do agent/interpose/write-pkgconfig $$name $(VERSION) \
		$(DESTDIR)$(PREFIX)/lib $(abspath $(PREFIX)) || exit; done
