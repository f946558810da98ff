// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The private data of connection requests, and of their answers. */
#include <rdma/ib_cm.h>

#include "transport/channel.h"

void fidfd_hello_stamp(struct fidfd_hello *hello, u8 min, u8 max)
{
	hello->magic = cpu_to_le32(FIDFD_WIRE_MAGIC);
	hello->version_min = min;
	hello->version_max = max;
}

/* Leaves @hello zero unless the private data is one. */
int fidfd_hello_parse(struct fidfd_hello *hello,
		      const struct rdma_conn_param *param)
{
	size_t len = min_t(size_t, param->private_data_len, sizeof(*hello));

	memset(hello, 0, sizeof(*hello));
	if (!param->private_data || len < FIDFD_HELLO_HEAD)
		return -EPROTO;
	memcpy(hello, param->private_data, len);
	if (hello->magic != cpu_to_le32(FIDFD_WIRE_MAGIC) ||
	    hello->len > len - FIDFD_HELLO_HEAD) {
		memset(hello, 0, sizeof(*hello));
		return -EPROTO;
	}
	if (hello->version_min > FIDFD_WIRE_VERSION ||
	    hello->version_max < FIDFD_WIRE_VERSION_MIN ||
	    hello->version_min > hello->version_max)
		return -EPROTONOSUPPORT;
	return 0;
}

/* Parses a rejection, and returns the errno that it stands for. */
int fidfd_hello_rejection(struct fidfd_hello *hello,
			  const struct rdma_conn_param *param)
{
	if (fidfd_hello_parse(hello, param) == -EPROTO)
		return -ECONNREFUSED;

	switch (hello->code) {
	case FIDFD_VERDICT_BUSY:
		return -EBUSY;
	case FIDFD_VERDICT_VERSION:
		return -EPROTONOSUPPORT;
	case FIDFD_VERDICT_SERVICE:
		return -EPROTO;
	case FIDFD_VERDICT_KEY:
		return -EKEYREJECTED;
	default:
		return -ECONNREFUSED;
	}
}

void fidfd_cm_refuse(struct rdma_cm_id *id, enum fidfd_verdict verdict,
		     const void *data, u8 len)
{
	struct fidfd_hello hello = { .code = verdict, .len = len };

	fidfd_hello_stamp(&hello, FIDFD_WIRE_VERSION_MIN, FIDFD_WIRE_VERSION);
	if (len)
		memcpy(hello.data, data, len);
	rdma_reject(id, &hello, FIDFD_HELLO_HEAD + len,
		    IB_CM_REJ_CONSUMER_DEFINED);
}
