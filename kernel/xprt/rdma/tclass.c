// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Accepting with a traffic class of our own. InfiniBand's cm gives the QP the
 * traffic class of the request, and ignores the one set on the id. So on RoCE
 * this file moves the QP through its states in the cm's place.
 */
#include "xprt/rdma/tclass.h"

static int fidfd_qp_advance(struct rdma_cm_id *id, enum ib_qp_state state,
			    const struct rdma_conn_param *param, u8 tos)
{
	struct ib_qp_attr attr = { .qp_state = state };
	int err, mask;

	err = rdma_init_qp_attr(id, &attr, &mask);
	if (err)
		return err;
	/* The mask selects which of these apply to this state. */
	rdma_ah_retrieve_grh(&attr.ah_attr)->traffic_class = tos;
	attr.max_dest_rd_atomic = param->responder_resources;
	attr.max_rd_atomic = param->initiator_depth;
	return ib_modify_qp(id->qp, &attr, mask);
}

/**
 * fidfd_accept_in_class() - like rdma_accept(), with a traffic class
 * @id: the request's cm id, which has a QP
 * @param: as for rdma_accept()
 * @tos: the IP traffic class, or -1 to leave it to the cm
 *
 * Context: Under rdma_lock_handler(); may sleep.
 * Return: 0 or a negative errno.
 */
int fidfd_accept_in_class(struct rdma_cm_id *id, struct rdma_conn_param *param,
			  int tos)
{
	struct ib_qp *qp = id->qp;
	enum ib_qp_state state;
	int err;

	if (tos >= 0)
		rdma_set_service_type(id, tos);
	if (tos < 0 || !rdma_protocol_roce(id->device, id->port_num))
		return rdma_accept(id, param);

	for (state = IB_QPS_INIT; state <= IB_QPS_RTS; state++) {
		err = fidfd_qp_advance(id, state, param, tos);
		if (err)
			return err;
	}

	/* The cm leaves the QP alone while the id has none. */
	param->qp_num = qp->qp_num;
	id->qp = NULL;
	err = rdma_accept(id, param);
	id->qp = qp;
	return err;
}
