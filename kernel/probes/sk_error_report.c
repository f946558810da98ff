// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A helper reports a socket's error. */
#include <net/sock.h>

static void __maybe_unused probe(struct sock *sk)
{
	sk_error_report(sk);
}
