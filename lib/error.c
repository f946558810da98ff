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

#define HW_ERRNO(source, code) ((source) << 16 | (code))
#define HW(source, code) HW_ERRNO(FI_FIDFD_HW_##source, code)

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
	{ HW(COMPLETION, 1),
	  "Local length error: a message did not fit the device's buffer" },
	{ HW(COMPLETION, 2),
	  "Local QP operation error: the device could not send" },
	{ HW(COMPLETION, 4),
	  "Local protection error: the device was refused access to memory" },
	{ HW(COMPLETION, 6),
	  "Memory management error: the device could not register memory" },
	{ HW(COMPLETION, 7), "Bad response from the peer's device" },
	{ HW(COMPLETION, 8),
	  "Local access error: the device refused the peer access to memory" },
	{ HW(COMPLETION, 9),
	  "Remote invalid request: the peer's device did not accept it" },
	{ HW(COMPLETION, 10),
	  "Remote access error: the peer's device refused access to memory" },
	{ HW(COMPLETION, 11), "Remote operation error in the peer's device" },
	{ HW(COMPLETION, 12),
	  "Retry count exceeded: the peer's device does not answer" },
	{ HW(COMPLETION, 13),
	  "RNR retry count exceeded: the peer's device has no buffer" },
	{ HW(ASYNC, 0), "The device's completion queue has failed" },
	{ HW(ASYNC, 1), "The device's queue pair has failed" },
	{ HW(ASYNC, 2), "The device got an invalid request from the peer" },
	{ HW(ASYNC, 3), "The device refused the peer access to memory" },
	{ HW(ASYNC, 8), "The RDMA device has had a fatal error" },
	{ HW(ASYNC, 10), "The RDMA device's port is down" },
	{ HW(CM, 1), "The peer's address could not be resolved" },
	{ HW(CM, 3), "The route to the peer could not be resolved" },
	{ HW(CM, 7), "The peer's connection manager does not answer" },
	{ HW(REJECT, 10),
	  "The peer's connection manager holds a stale connection" },
	{ HW(REJECT, 12),
	  "The peer's connection manager does not know the GID" },
	{ HW(REJECT, 26),
	  "The peer's connection manager does not accept the MTU" },
};

/* For each source of hardware errors: any code's text, and the numbers' names. */
static const struct hw_words {
	const char *text;
	const char *code;
	const char *detail;
} hw_words[] = {
	[FI_FIDFD_HW_COMPLETION] = { "The device has failed a work request",
				     "status", "vendor_err" },
	[FI_FIDFD_HW_ASYNC] = { "The device has reported an error", "event",
				"port" },
	[FI_FIDFD_HW_CM] = { "The connection manager could not connect",
			     "cm event", "errno" },
	[FI_FIDFD_HW_REJECT] = { "The peer's connection manager has rejected the request",
				 "reject reason" },
};

/**
 * fidfd_hw_export() - convert a hardware error for an error entry
 * @hw: the module's, which is not zero
 * @data: gets its err_data
 *
 * Context: Takes no lock.
 * Return: its prov_errno.
 */
int fidfd_hw_export(struct fidfd_hw_error hw, struct fi_fidfd_hw_error *data)
{
	*data = (struct fi_fidfd_hw_error){ hw.source, hw.code, hw.detail };
	return HW_ERRNO(hw.source, hw.code);
}

static void print_hw_error(const char *text, int prov_errno,
			   const void *err_data, char *buf, size_t len)
{
	const struct hw_words *words =
		&hw_words[FI_FIDFD_HW_SOURCE(prov_errno)];
	struct fi_fidfd_hw_error data = {};
	char detail[32] = "";

	/* A rejection has no detail, and its err_data may be the peer's own. */
	if (err_data && words->detail)
		memcpy(&data, err_data, sizeof(data));
	if (data.detail)
		snprintf(detail, sizeof(detail),
			 data.source == FI_FIDFD_HW_COMPLETION ? ", %s 0x%x" :
								 ", %s %u",
			 words->detail, data.detail);
	snprintf(buf, len, "%s (%s %d%s)", text, words->code,
		 FI_FIDFD_HW_CODE(prov_errno), detail);
}

/**
 * fidfd_strerror() - fi_cq_strerror() and fi_eq_strerror()
 * @prov_errno: from the error entry
 * @err_data: likewise, or NULL
 * @buf: NULL, or where to copy the text; a hardware error's numbers follow it
 * @len: room in @buf
 *
 * Context: Takes no lock.
 * Return: @buf if there is one, else a constant string.
 */
const char *fidfd_strerror(int prov_errno, const void *err_data, char *buf,
			   size_t len)
{
	unsigned int source = FI_FIDFD_HW_SOURCE(prov_errno);
	bool hw = source && source < ARRAY_SIZE(hw_words);
	const char *text = hw ? hw_words[source].text : fi_strerror(prov_errno);

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if (meanings[i].prov_errno == prov_errno)
			text = meanings[i].text;
	if (!buf || !len)
		return text;

	if (hw)
		print_hw_error(text, prov_errno, err_data, buf, len);
	else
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
			memmove(*err_data, data, len);
	} else {
		*err_data = len ? data : NULL;
	}
	if (sized)
		*size = len;
}
