# Builds the Fortran and Python modules, each if its compiler or header fits the target.

ifeq ($(origin FC),default)
FC := gfortran
endif
FFLAGS ?= -O2 -g
PYTHON_FLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags python3))
FORTRAN_DIR := lib/phasor/fortran
PYTHON_DIR := lib/phasor/python/phasor
PYTHON_FILES := $(addprefix $(BUILD)/$(PYTHON_DIR)/,__init__.py _native.pyi py.typed _native.abi3.so)

machine_of = $(firstword $(subst -, ,$(shell $(1) -dumpmachine 2>/dev/null)))
HAS_FORTRAN := $(and $(shell command -v $(firstword $(FC))),\
	$(filter $(call machine_of,$(CC)),$(or $(call machine_of,$(FC)),$(shell uname -m))))

.PHONY: fortran python install-fortran install-python install-fortran-source lint-python
all: fortran python
install: install-fortran-source install-fortran install-python
lint: lint-python

install-fortran-source:
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/phasor agent/bindings/phasor.f90

ifneq ($(HAS_FORTRAN),)
fortran: $(BUILD)/lib/libphasor-fortran.a

# Every compiler writes the .mod file where it runs.
$(BUILD)/lib/libphasor-fortran.a: agent/bindings/phasor.f90
	@mkdir -p $(BUILD)/$(FORTRAN_DIR) && rm -f $@
	cd $(BUILD)/$(FORTRAN_DIR) && $(FC) $(FFLAGS) -fPIC -c $(abspath $<)
	$(AR) rcs $@ $(BUILD)/$(FORTRAN_DIR)/phasor.o

install-fortran: $(BUILD)/lib/libphasor-fortran.a
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib $<
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/$(FORTRAN_DIR) $(BUILD)/$(FORTRAN_DIR)/phasor.mod
	sed 's|@PREFIX@|$(abspath $(PREFIX))|; s|@VERSION@|$(VERSION)|' agent/bindings/phasor-fortran.pc.in | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/lib/pkgconfig/phasor-fortran.pc
else
fortran:
	@echo 'left out: the Fortran module, which needs a Fortran compiler for the target (FC).'
endif

ifneq ($(PYTHON_FLAGS),)
python: $(PYTHON_FILES)

$(BUILD)/obj/agent/bindings/python.o: AGENT_FLAGS += -Iagent $(PYTHON_FLAGS)
$(BUILD)/tidy/agent/bindings/python.ok: TIDY_FLAGS += $(PYTHON_FLAGS)

$(BUILD)/$(PYTHON_DIR)/_native.abi3.so: $(BUILD)/obj/agent/bindings/python.o \
		$(ANNOTATION_OBJECTS)/ranges.o $(BUILD)/lib/$(AGENT_SONAME)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-rpath,'$$ORIGIN/../../..' $^ -o $@

$(BUILD)/$(PYTHON_DIR)/%: agent/bindings/phasor/%
	install -D -m 644 $< $@

install-python: $(PYTHON_FILES)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/$(PYTHON_DIR) $^
else
python:
	@echo "left out: the Python module, which needs Python's headers (pkg-config python3)."
endif

lint-python:
	/usr/bin/python3 -m pyflakes agent/bindings/phasor
	/usr/bin/python3 -m mypy --strict --cache-dir $(BUILD)/mypy agent/bindings/phasor
