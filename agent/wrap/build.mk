# Lays phasor-wrap out in build/ as it is installed, and runs it for each runtime that is found.

WRAP_DATA := $(patsubst agent/wrap/%,share/phasor/wrap/%,\
	$(wildcard agent/wrap/*.table agent/wrap/phasor_wrap/*.py agent/wrap/support/*))
WRAP_DATA += share/phasor/wrap/support/order.h share/phasor/wrap/version
WRAP_FILES := $(addprefix $(BUILD)/,bin/phasor-wrap $(WRAP_DATA) \
	include/phasor.h include/phasor_runtime.h)

# $(call wrap_find,MACRO,COMMANDS): the first command whose mpi.h defines the macro.
wrap_find = $(shell for command in $(2); do \
	$$command -E -dM -include mpi.h -x c /dev/null 2>/dev/null | grep -q 'define $(1) ' && \
	echo $$command && break; done)

# Their compilers build for this machine, so a cross build leaves them out.
ifeq ($(shell command -v python3 >/dev/null && $(CC) -dumpmachine | cut -d- -f1),$(shell uname -m))
WRAP_openmpi := $(call wrap_find,OPEN_MPI,mpicc mpicc.openmpi)
WRAP_mpich := $(call wrap_find,MPICH_VERSION,mpicc mpicc.mpich)
WRAP_shmem := $(shell command -v oshcc)
endif
WRAP_KNOWN := openmpi mpich shmem
WRAP_SETS := $(foreach name,$(WRAP_KNOWN),$(if $(WRAP_$(name)),$(name)))
# Every set has an archive, even one for a runtime that has no shared library.
WRAP_ARCHIVES := $(WRAP_SETS:%=$(BUILD)/lib/libphasor-%.a)

.PHONY: wrappers install-wrappers
all: wrappers
install: install-wrappers

wrappers: $(WRAP_FILES) $(WRAP_ARCHIVES)
	@$(foreach name,$(filter-out $(WRAP_SETS),$(WRAP_KNOWN)),\
		echo "left out: phasor-$(name), which needs python3 and that runtime's compiler wrapper";)

$(BUILD)/bin/phasor-wrap: agent/wrap/phasor-wrap
	install -D -m 755 $< $@

$(BUILD)/share/phasor/wrap/%: agent/wrap/%
	@install -D -m 644 $< $@

$(BUILD)/share/phasor/wrap/support/order.h: agent/order.h
	@install -D -m 644 $< $@

$(BUILD)/include/phasor.h $(BUILD)/include/phasor_runtime.h: $(BUILD)/include/%: agent/%
	@install -D -m 644 $< $@

$(BUILD)/share/phasor/wrap/version: Makefile
	@mkdir -p $(@D) && echo $(VERSION) >$@

$(WRAP_ARCHIVES): $(BUILD)/lib/libphasor-%.a: $(WRAP_FILES) | $(AGENT_LIBRARIES)
	$(BUILD)/bin/phasor-wrap --name $* $(WRAP_$*) >/dev/null

install-wrappers: wrappers
	install -D -m 755 -t $(DESTDIR)$(PREFIX)/bin $(BUILD)/bin/phasor-wrap
	@for file in $(WRAP_DATA); do \
		install -D -m 644 $(BUILD)/$$file $(DESTDIR)$(PREFIX)/$$file || exit; done
	@for name in $(WRAP_SETS); do \
		for file in libphasor-$$name.a libphasor-$$name.so phasor/$$name.flags \
			phasor/$$name.wrappers pkgconfig/phasor-$$name.pc pkgconfig/phasor-$$name-static.pc; do \
			from=$(BUILD)/lib/$$file to=$(DESTDIR)$(PREFIX)/lib/$$file; \
			test -e $$from || continue; \
			case $$file in \
			*.pc) sed 's|^prefix=.*|prefix=$(abspath $(PREFIX))|' $$from | \
				install -D -m 644 /dev/stdin $$to;; \
			*.so) install -D -m 755 $$from $$to;; \
			*) install -D -m 644 $$from $$to;; \
			esac || exit; \
		done; done
