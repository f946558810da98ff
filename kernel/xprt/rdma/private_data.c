// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Building and checking the private data of rdma_cm requests and their answers,
 * for RC connections and UD lookups alike.
 */
#include <rdma/ib_cm.h>

#include "xprt/rdma/private_data.h"

/**
 * fidfd_private_data_parse() - copy and check a peer's private data
 * @pdata: gets the copy, padded with zeros
 * @param: the parameters of a cm event
 *
 * Context: Any context.
 * Return: 0; -EPROTONOSUPPORT if it shares no version with us; or -EPROTO if it
 *	is malformed, and then @pdata is zero.
 */
int fidfd_private_data_parse(struct fidfd_private_data *pdata,
			     const struct rdma_conn_param *param)
{
	size_t len = min_t(size_t, param->private_data_len, sizeof(*pdata));

	memset(pdata, 0, sizeof(*pdata));
	if (!param->private_data || len < FIDFD_PRIVATE_DATA_HEAD)
		return -EPROTO;
	memcpy(pdata, param->private_data, len);
	if (pdata->magic != cpu_to_le32(FIDFD_WIRE_MAGIC) ||
	    pdata->len > len - FIDFD_PRIVATE_DATA_HEAD) {
		memset(pdata, 0, sizeof(*pdata));
		return -EPROTO;
	}
	if (pdata->version_min > FIDFD_WIRE_VERSION ||
	    pdata->version_max < FIDFD_WIRE_VERSION_MIN ||
	    pdata->version_min > pdata->version_max)
		return -EPROTONOSUPPORT;
	return 0;
}

/**
 * fidfd_private_data_verbs() - copy and check the private data of a verbs peer
 * @pdata: gets the copy; empty if there is none, or after a failure
 * @param: the parameters of a cm event
 *
 * Context: Any context.
 * Return: 0 or -EPROTO.
 */
int fidfd_private_data_verbs(struct fidfd_verbs_private_data *pdata,
			     const struct rdma_conn_param *param)
{
	const struct fidfd_verbs_private_data *wire = param->private_data;
	u8 len;

	memset(pdata, 0, sizeof(*pdata));
	if (!wire || !param->private_data_len)
		return 0;
	len = wire->len;
	if (len > sizeof(pdata->data) || len >= param->private_data_len)
		return -EPROTO;
	pdata->len = len;
	memcpy(pdata->data, wire->data, len);
	return 0;
}

/**
 * fidfd_private_data_acceptance() - parse the private data of an acceptance
 * @path: gets it, and the ticket if there is one
 * @param: the parameters of the cm event
 *
 * Context: Any context.
 * Return: as for fidfd_private_data_parse().
 */
int fidfd_private_data_acceptance(struct fidfd_path *path,
				  const struct rdma_conn_param *param)
{
	const struct fidfd_acceptance *wire = param->private_data;
	int err;

	if (fidfd_path_is_verbs(path))
		return fidfd_private_data_verbs(&path->verbs_pdata, param);
	err = fidfd_private_data_parse(&path->pdata, param);
	if (err || !fidfd_has_replay(&path->pdata))
		return err;
	if (param->private_data_len < sizeof(*wire))
		return -EPROTO;
	memcpy(&path->ticket, &wire->ticket, sizeof(path->ticket));
	return 0;
}

/**
 * fidfd_private_data_rejection() - parse the private data of a rejection
 * @pdata: gets the copy, as from fidfd_private_data_parse()
 * @param: the parameters of the cm event
 *
 * Context: Any context.
 * Return: the negative errno for its reject reason; -ECONNREFUSED if it has
 *	none.
 */
int fidfd_private_data_rejection(struct fidfd_private_data *pdata,
				 const struct rdma_conn_param *param)
{
	if (fidfd_private_data_parse(pdata, param) == -EPROTO)
		return -ECONNREFUSED;
	return fidfd_reject_errno(pdata->code);
}

/**
 * fidfd_path_rejection() - likewise, in the protocol that a path speaks
 * @path: gets the private data
 * @param: the parameters of the cm event
 *
 * Context: Any context.
 * Return: as for fidfd_private_data_rejection().
 */
int fidfd_path_rejection(struct fidfd_path *path,
			 const struct rdma_conn_param *param)
{
	if (!fidfd_path_is_verbs(path))
		return fidfd_private_data_rejection(&path->pdata, param);
	fidfd_private_data_verbs(&path->verbs_pdata, param);
	return -ECONNREFUSED;
}

/**
 * fidfd_cm_refuse() - reject a request, with our private data
 * @id: the request's cm id
 * @reason: the reject reason
 * @data: the user's data
 * @len: bytes of @data, at most FIDFD_MAX_CM_DATA
 *
 * Context: The cm's handler, or under rdma_lock_handler().
 */
void fidfd_cm_refuse(struct rdma_cm_id *id, enum fidfd_reject_reason reason,
		     const void *data, u8 len)
{
	struct fidfd_private_data pdata = { .code = reason, .len = len };

	fidfd_private_data_stamp(&pdata, FIDFD_WIRE_VERSION_MIN,
				 FIDFD_WIRE_VERSION);
	if (len)
		memcpy(pdata.data, data, len);
	rdma_reject(id, &pdata, FIDFD_PRIVATE_DATA_HEAD + len,
		    IB_CM_REJ_CONSUMER_DEFINED);
}

/**
 * fidfd_path_refuse() - likewise, in the protocol that a request speaks
 * @path: the request
 * @id: its cm id
 * @reason: the reject reason, which the verbs protocol has no place for
 * @data: the user's data
 * @len: bytes of @data, at most what that protocol carries
 *
 * Context: The cm's handler, or under rdma_lock_handler().
 */
void fidfd_path_refuse(const struct fidfd_path *path, struct rdma_cm_id *id,
		       enum fidfd_reject_reason reason, const void *data,
		       u8 len)
{
	struct fidfd_verbs_private_data pdata = { .len = len };

	if (!fidfd_path_is_verbs(path)) {
		fidfd_cm_refuse(id, reason, data, len);
		return;
	}
	if (len)
		memcpy(pdata.data, data, len);
	rdma_reject(id, &pdata, sizeof(pdata.len) + len,
		    IB_CM_REJ_CONSUMER_DEFINED);
}
