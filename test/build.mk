# Builds and runs the tests and the linters.

SANITIZE := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
$(eval $(call daemon_archive,$(BUILD)/sanitized,$(SANITIZE)))

# Each NAME_test.c is a program; the other files in test/unit/ are helpers that any may call.
UNIT_SOURCES := $(wildcard test/unit/*_test.c)
UNIT_HELPERS := $(filter-out $(UNIT_SOURCES),$(wildcard test/unit/*.c))
UNIT_TESTS := $(UNIT_SOURCES:test/unit/%.c=$(BUILD)/unit/%)

$(BUILD)/sanitized/test/%.o: test/unit/%.c | $(BUILD)/include/sql_files.inc
	@mkdir -p $(@D)
	$(CC) $(DAEMON_FLAGS) $(CFLAGS) $(SANITIZE) -MMD -MP -c $< -o $@

$(BUILD)/sanitized/libhelpers.a: $(UNIT_HELPERS:test/unit/%.c=$(BUILD)/sanitized/test/%.o)
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/unit/%: $(BUILD)/sanitized/test/%.o $(BUILD)/sanitized/libhelpers.a \
		$(BUILD)/sanitized/libdaemon.a $(SANITIZED_AGENT)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) $^ $(DAEMON_LIBS) -lcmocka -o $@

# A test program that is made of phasor's own parts.
$(BUILD)/programs/%: test/programs/%.c $(BUILD)/obj/libdaemon.a
	@mkdir -p $(@D)
	$(CC) $(DAEMON_FLAGS) $(CFLAGS) $(LDFLAGS) $^ $(DAEMON_LIBS) -o $@

C_FILES := $(shell find agent daemon test -name '*.[ch]' -o -name '*.cc')
SHELL_FILES := $(shell grep -rlE --exclude='*.py' --exclude='*.pyc' \
	'^\#!/(usr/)?bin/(env )?(ba)?sh' .ci agent etc schema test)
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
# The analyzer's time goes to the few functions whose paths it never exhausts. This is the budget of
# its shallow mode, and a third of the usual one.
TIDY_FLAGS = $(DAEMON_FLAGS) -Itest/bench -Xclang -analyzer-config -Xclang max-nodes=75000 \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags ompi-c))

$(BUILD)/tidy/%.ok: %.c $(filter %.h,$(C_FILES)) .clang-tidy $(GENERATED)
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

.PHONY: unit-tests lint format test demo bench
unit-tests: $(UNIT_TESTS) $(BUILD)/programs/against_libdw

lint: $(TIDY_STAMPS)
	clang-format --dry-run -Werror $(C_FILES)
	shellcheck --external-sources $(SHELL_FILES)
	/usr/bin/python3 -m pyflakes test agent/wrap agent/wrap/phasor-wrap
	/usr/bin/python3 -m mypy --strict --cache-dir $(BUILD)/mypy agent/wrap/phasor_wrap

format:
	clang-format -i $(C_FILES)

test:
	etc/install-packages build test
	$(MAKE) -j$(shell nproc) WERROR=-Werror all unit-tests lint
	PHASOR_BUILD=$(abspath $(BUILD)) /usr/bin/python3 -m pytest test

demo:
	etc/install-packages build demo
	$(MAKE) -s -j$(shell nproc) all
	@etc/demo $(BUILD)

# ONLY="agent idle" picks groups.
bench:
	etc/install-packages build bench
	$(MAKE) -s -j$(shell nproc) all
	PHASOR_BUILD=$(abspath $(BUILD)) PYTHONPATH=test:test/system \
		/usr/bin/python3 test/bench/bench.py $(ONLY)
