// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The private data of connection requests, and of their answers. */
#include <rdma/ib_cm.h>

#include "xprt/rdma/path.h"

void fidfd_private_data_stamp(struct fidfd_private_data *pdata, u8 min, u8 max)
{
	pdata->magic = cpu_to_le32(FIDFD_WIRE_MAGIC);
	pdata->version_min = min;
	pdata->version_max = max;
}

/* Leaves @pdata zero unless the private data is one. */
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

/* Parses a rejection, and returns the errno that it stands for. */
int fidfd_private_data_rejection(struct fidfd_private_data *pdata,
				 const struct rdma_conn_param *param)
{
	if (fidfd_private_data_parse(pdata, param) == -EPROTO)
		return -ECONNREFUSED;

	switch (pdata->code) {
	case FIDFD_REJECT_BUSY:
		return -EBUSY;
	case FIDFD_REJECT_VERSION:
		return -EPROTONOSUPPORT;
	case FIDFD_REJECT_SERVICE:
		return -EPROTO;
	case FIDFD_REJECT_KEY:
		return -EKEYREJECTED;
	default:
		return -ECONNREFUSED;
	}
}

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
