# Builds phasord and phasor: two mains over one archive of everything else in daemon/.

DAEMON_PACKAGES := glib-2.0 jansson sqlite3 libmicrohttpd libcurl libelf libdw libcap libseccomp \
	libsystemd liblzma libdeflate libzstd libprotobuf-c zlib
# The GLib macros refuse any function that Enterprise Linux 8 lacks.
DAEMON_FLAGS := $(BASE_FLAGS) -Idaemon -Iagent -I$(BUILD)/include \
	-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_56 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_56 \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags $(DAEMON_PACKAGES)))
DAEMON_LIBS := -pthread -Wl,--as-needed \
	$(shell $(PKG_CONFIG) --silence-errors --libs $(DAEMON_PACKAGES)) -lpfm -liberty -lm -ldl

DAEMON_MAINS := $(wildcard daemon/cmd/phasor.c daemon/cmd/phasord.c)
DAEMON_SOURCES := $(filter-out $(DAEMON_MAINS),$(wildcard daemon/*/*.c))
PROGRAMS := $(DAEMON_MAINS:daemon/cmd/%.c=$(BUILD)/bin/%)
GENERATED := $(BUILD)/include/sql_files.inc $(BUILD)/include/builtin_groups.inc \
	$(BUILD)/include/pprof.pb-c.h
SQL_FILES := $(sort $(wildcard schema/*.sql schema/*/*.sql))

.PHONY: libraries-present install-daemon
all: $(PROGRAMS)
install: install-daemon

libraries-present:
	@$(PKG_CONFIG) --print-errors --exists $(DAEMON_PACKAGES) || \
		{ echo 'On Debian, `etc/install-packages build` installs what is missing.' >&2; exit 1; }

$(BUILD)/include/sql_files.inc: $(SQL_FILES) schema/embed
	@mkdir -p $(@D)
	schema/embed $(SQL_FILES) >$@

$(BUILD)/include/builtin_groups.inc: etc/builtin-groups.conf schema/embed
	@mkdir -p $(@D)
	schema/embed $< >$@

$(BUILD)/include/%.pb-c.c $(BUILD)/include/%.pb-c.h: daemon/query/%.proto | libraries-present
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

# $(1) is a folder for the objects and $(2) their extra flags.
define daemon_archive
$(1)/daemon/%.o: daemon/%.c | libraries-present $(GENERATED)
	@mkdir -p $$(@D)
	$$(CC) $$(DAEMON_FLAGS) $$(CPPFLAGS) $$(CFLAGS) $(2) -MMD -MP -c $$< -o $$@

$(1)/%.pb-c.o: $(BUILD)/include/%.pb-c.c
	@mkdir -p $$(@D)
	$$(CC) $$(DAEMON_FLAGS) $$(CPPFLAGS) $$(CFLAGS) $(2) -c $$< -o $$@

$(1)/libdaemon.a: $(DAEMON_SOURCES:%.c=$(1)/%.o) $(1)/pprof.pb-c.o
	@rm -f $$@
	$$(AR) rcs $$@ $$^
endef
$(eval $(call daemon_archive,$(BUILD)/obj,))

$(BUILD)/bin/%: $(BUILD)/obj/daemon/cmd/%.o $(BUILD)/obj/libdaemon.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(DAEMON_LIBS) -o $@

install-daemon: $(PROGRAMS)
	install -D -m 755 -t $(DESTDIR)$(PREFIX)/bin $(PROGRAMS)
