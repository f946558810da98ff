/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * pthread_cancel(). A blocking call is a cancellation point on entry and while
 * it sleeps, when it holds nothing and has taken nothing from its queue. No
 * other call may be cancelled halfway.
 */
#ifndef FIDFD_CANCEL_H
#define FIDFD_CANCEL_H

#include <pthread.h>

static inline int fidfd_cancel_disable(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void fidfd_cancel_restore(const int *state)
{
	pthread_setcancelstate(*state, NULL);
}

/*
 * Holds cancellation off until the end of the block. It goes before any call
 * that may be a cancellation point: close(), read(), logging, a callback.
 */
#define fidfd_no_cancel()                                                 \
	int cancel_state __attribute__((cleanup(fidfd_cancel_restore))) = \
		fidfd_cancel_disable()

#endif
