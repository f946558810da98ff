/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One end of the checked transfers of "doctor" and "check" (side.c). */
#ifndef FIDFD_SIDE_H
#define FIDFD_SIDE_H

#include "../common/setup.h"
#include "doctor.h"

#define MAX_LEN (1 << 20)
#define TIMEOUT_MS 60000
#define DONE_LEN 2 /* the client's last message, once it is satisfied */

#define TRY(side, call) succeeded(side, #call, call)

/* What is opened is left to the end of the process. */
struct side {
	bool verbs; /* it uses that provider, and so only connects and sends */
	const char *device; /* or NULL for the domain that has the address */
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_pep *pep;
	struct fid_ep *ep;
	const char *stage;
	char *error;
	unsigned char out[MAX_LEN] __attribute__((aligned(4096)));
	unsigned char in[MAX_LEN];
};

/* Each of these returns false once it has set the side's error. */
bool succeeded(struct side *side, const char *call, long ret);
bool listen_at(struct side *side, const char *node, const char *port);
bool listening_port(struct side *side, const char **port);
bool take_call(struct side *side);
bool call(struct side *side, const char *node, const char *port);
bool serve(struct side *side); /* take_call(), and what visit() asks for */
bool visit(struct side *side, const char *node, const char *port);
bool finish(struct side *side, ssize_t ret, size_t *len);
bool came_back(struct side *side, size_t len);

void scramble(struct side *side, size_t len);
void turn_local_off(void);

#endif
