$(eval $(call interposer,pthread,pthread/locks pthread/callers interpose/holds, \
	pthread/real pthread/wanted interpose/module))
