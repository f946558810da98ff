// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Translates the module's errnos into libfabric's, and fills the parts of an
 * error entry that EQs and CQs have in common.
 */
#include <stdio.h>

#include "provider.h"

/* The errnos that libfabric lacks, or has a more exact name for. */
static const uint16_t renamed[] = {
	[ENOTTY] = FI_ENOSYS, [EBADFD] = FI_EOPBADSTATE,
	[EEXIST] = FI_EINVAL, [EXDEV] = FI_EINVAL,
	[ENOLINK] = FI_ENOEQ, [EDESTADDRREQ] = FI_ENOAV,
	[ENFILE] = FI_EMFILE, [EUCLEAN] = FI_EIO,
};

/**
 * fidfd_errno() - translate the result of an ioctl
 * @err: the kernel's errno, negated
 *
 * Context: Takes no lock.
 * Return: libfabric's errno, negated. A result that is no error is unchanged.
 */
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
	{ ENETUNREACH,
	  "No route to the peer; the domain \"local\" and a loopback name reach only this node" },
	{ ENODEV, "The RDMA device is gone" },
};

/**
 * fidfd_strerror() - fi_cq_strerror() and fi_eq_strerror()
 * @prov_errno: from the error entry
 * @buf: NULL, or where to copy the text
 * @len: room in @buf
 *
 * Context: Takes no lock.
 * Return: @buf if there is one, else a constant string.
 */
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

/**
 * fidfd_err_data() - fill err_data and err_data_size of an error entry
 * @api_version: the program's; before 1.5 the entry has no @size
 * @err_data: the program's buffer, which gets a copy; with none, set to @data
 * @size: room in that buffer, then set to the data's length
 * @data: the queue's own copy
 * @len: its length. With 0 nothing is copied, since many programs leave the
 *	entry uninitialized.
 *
 * Context: The caller keeps @data from changing.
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
