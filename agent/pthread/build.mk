$(eval $(call interposer,pthread,pthread/locks pthread/callers interpose/holds, \
	pthread/real interpose/module))
