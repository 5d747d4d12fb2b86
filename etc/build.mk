# Installs what runs phasord as a service. Nothing goes into /etc, which is the administrator's.

UNIT_FILE = $(DESTDIR)$(PREFIX)/lib/systemd/system/phasord.service

.PHONY: install-service
install: install-service

install-service:
	sed 's|@PREFIX@|$(PREFIX)|' etc/phasord.service.in | install -D -m 644 /dev/stdin $(UNIT_FILE)
	install -D -m 644 etc/phasor.sysusers $(DESTDIR)$(PREFIX)/lib/sysusers.d/phasor.conf
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/phasor etc/phasor.conf etc/builtin-groups.conf \
		docs/daemon.md
