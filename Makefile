# `make` builds into build/. The other targets are install, demo, test, lint and bench.

VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

# `make lint` and the tests add -Werror; a user's newer compiler must not stop the build.
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	-Wno-format-nonliteral -Wno-unused-parameter -Wno-missing-field-initializers $(WERROR)
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DPHASOR_VERSION='"$(VERSION)"' -pthread $(WARNINGS)

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install clean
all:

include daemon/build.mk
-include agent/build.mk
include agent/interpose/build.mk
include agent/wrap/build.mk
include agent/annotations/build.mk
include agent/bindings/build.mk
include agent/preload/build.mk
include etc/build.mk
include test/build.mk

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
