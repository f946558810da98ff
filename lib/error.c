// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The module's errors, in libfabric's terms. */
#include <stdio.h>

#include "provider.h"

/* Both the argument and the result are negative. */
int fidfd_errno(int err)
{
	switch (-err) {
	case ENOTTY:
		return -FI_ENOSYS;
	case EBADFD:
		return -FI_EOPBADSTATE;
	case EEXIST:
	case EXDEV:
		return -FI_EINVAL;
	case ENOLINK:
		return -FI_ENOEQ;
	case EDESTADDRREQ:
		return -FI_ENOAV;
	case ENFILE:
		return -FI_EMFILE;
	case EUCLEAN:
		return -FI_EIO;
	default:
		return err;
	}
}

static const char *describe(int prov_errno)
{
	switch (prov_errno) {
	case EMSGSIZE:
		return "The message is longer than the receive buffer";
	case EKEYREJECTED:
		return "The peer has no such region, or another authorization key";
	case ERANGE:
		return "The range is outside the peer's region";
	case EACCES:
		return "The peer does not allow this access";
	case FIDFD_PROV_DENIED + FIDFD_DENIED_REGION:
		return "The peer's region was not registered for this access";
	case FIDFD_PROV_DENIED + FIDFD_DENIED_ENDPOINT:
		return "The peer's endpoint lacks the capability for this access";
	case FIDFD_PROV_DENIED + FIDFD_DENIED_STRANGER:
		return "The peer has a different uid, and we are not in its address vector";
	case FIDFD_PROV_DENIED + FIDFD_DENIED_STRICT:
		return "The peer has a different uid, and has set FI_FIDFD_STRICT_RMA";
	case FIDFD_PROV_DENIED + FIDFD_DENIED_USER:
		return "The address was first answered by another user; insert it again to accept the new one";
	case EFBIG:
		return "The peer takes at most 1 GiB in one operation";
	case ECONNABORTED:
		return "The message was ordered behind a transfer that was aborted";
	case EREMOTEIO:
		return "The peer's buffer is not accessible";
	case EPROTO:
		return "The peer does not speak fidfd's protocol";
	case EPROTONOSUPPORT:
		return "The peer shares no protocol version with this node";
	case ENODEV:
		return "The RDMA device is gone";
	default:
		return fi_strerror(prov_errno);
	}
}

const char *fidfd_strerror(int prov_errno, char *buf, size_t len)
{
	if (!buf || !len)
		return describe(prov_errno);

	snprintf(buf, len, "%s", describe(prov_errno));
	return buf;
}

/*
 * Fills the last two fields of an error entry: copies @data if the caller
 * brought a buffer, else lends it. Before API 1.5 there is no @size field.
 * Many callers pass an uninitialized entry, so with no data nothing is copied.
 */
void fidfd_err_data(uint32_t api_version, void **err_data, size_t *size,
		    void *data, size_t len)
{
	bool sized = api_version >= FI_VERSION(1, 5);

	if (sized && *size && *err_data) {
		len = MIN(len, *size);
		if (len)
			memcpy(*err_data, data, len);
	} else {
		*err_data = len ? data : NULL;
	}
	if (sized)
		*size = len;
}
