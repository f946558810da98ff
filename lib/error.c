// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The module's errors, in libfabric's terms. */
#include <stdio.h>

#include "provider.h"

/* The errnos that libfabric lacks, or has a more exact name for. */
static const uint16_t renamed[] = {
	[ENOTTY] = FI_ENOSYS, [EBADFD] = FI_EOPBADSTATE,
	[EEXIST] = FI_EINVAL, [EXDEV] = FI_EINVAL,
	[ENOLINK] = FI_ENOEQ, [EDESTADDRREQ] = FI_ENOAV,
	[ENFILE] = FI_EMFILE, [EUCLEAN] = FI_EIO,
};

/* Both the argument and the result are negative. */
int fidfd_errno(int err)
{
	unsigned int code = -err;

	return code < ARRAY_SIZE(renamed) && renamed[code] ? -renamed[code] :
							     err;
}

/* What a prov_errno means here, where that is more than its usual text. */
static const struct {
	int prov_errno;
	const char *text;
} meanings[] = {
	{ EMSGSIZE, "The message is longer than the receive buffer" },
	{ EKEYREJECTED,
	  "The peer has no such region, or another authorization key" },
	{ ERANGE, "The range is outside the peer's region" },
	{ EACCES, "The peer does not allow this access" },
	{ FIDFD_PROV_DENIED + FIDFD_DENIED_REGION,
	  "The peer's region was not registered for this access" },
	{ FIDFD_PROV_DENIED + FIDFD_DENIED_ENDPOINT,
	  "The peer's endpoint lacks the capability for this access" },
	{ FIDFD_PROV_DENIED + FIDFD_DENIED_STRANGER,
	  "The peer has a different uid, and we are not in its address vector" },
	{ FIDFD_PROV_DENIED + FIDFD_DENIED_STRICT,
	  "The peer has a different uid, and has set FI_FIDFD_STRICT_RMA" },
	{ FIDFD_PROV_DENIED + FIDFD_DENIED_USER,
	  "The address was first answered by another user; insert it again to accept the new one" },
	{ EFBIG, "The peer takes at most 1 GiB in one operation" },
	{ ECONNABORTED,
	  "The message was ordered behind a transfer that was aborted" },
	{ EREMOTEIO, "The peer's buffer is not accessible" },
	{ EPROTO, "The peer does not speak fidfd's protocol" },
	{ EPROTONOSUPPORT,
	  "The peer shares no protocol version with this node" },
	{ ENODEV, "The RDMA device is gone" },
};

const char *fidfd_strerror(int prov_errno, char *buf, size_t len)
{
	const char *text = fi_strerror(prov_errno);

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if (meanings[i].prov_errno == prov_errno)
			text = meanings[i].text;
	if (!buf || !len)
		return text;

	snprintf(buf, len, "%s", text);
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
