# omp-tools.h comes with clang's own headers, which other compilers must search last.
OMPT_INCLUDE ?= $(dir $(firstword $(wildcard $(addsuffix /omp-tools.h, \
	$(shell clang -print-resource-dir 2>/dev/null)/include /usr/include /usr/local/include \
	/usr/lib/llvm-*/lib/clang/*/include /usr/lib*/clang/*/include))))
OMPT_FOLDER := $(OMPT_INCLUDE)
OPENMP_SOURCES := openmp/gomp openmp/gomp_tasks openmp/locks openmp/regions interpose/holds \
	interpose/module

ifneq ($(OMPT_FOLDER),)
INTERPOSE_FLAGS := -DOPENMP_HAS_OMPT -idirafter $(OMPT_FOLDER)
OPENMP_SOURCES += openmp/ompt
else
.PHONY: without-ompt
interposers: without-ompt
without-ompt:
	@echo "left out: OMPT in phasor-openmp, which needs omp-tools.h (set OMPT_INCLUDE)"
endif

$(eval $(call interposer,openmp,$(OPENMP_SOURCES),openmp/runtimes))
