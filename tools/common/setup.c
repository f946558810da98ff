// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The libfabric set-up that the benchmark and the doctor share. It makes only
 * inline calls, since the doctor is not linked with libfabric, and leaves the
 * reporting of errors to its callers.
 */
#include "setup.h"

/* Calls @function, and notes that in @result. True if it has succeeded. */
#define STEP(result, function, ...) \
	step(&(result), #function, function(__VA_ARGS__))

static int step(struct setup_result *result, const char *call, int ret)
{
	*result = (struct setup_result){ call, ret };
	return !ret;
}

/* Opens a passive endpoint that listens, and reports to @eq. */
struct setup_result setup_listener(struct fid_fabric *fabric,
				   struct fi_info *info, struct fid_eq *eq,
				   struct fid_pep **pep)
{
	struct setup_result result;

	if (STEP(result, fi_passive_ep, fabric, info, pep, NULL) &&
	    STEP(result, fi_pep_bind, *pep, &eq->fid, 0))
		STEP(result, fi_listen, *pep);
	return result;
}

/* Opens an endpoint whose transmits and receives complete to @cq. */
struct setup_result setup_endpoint(struct fid_domain *domain,
				   struct fi_info *info, struct fid *eq_or_av,
				   struct fid_cq *cq, struct fid_ep **ep)
{
	struct setup_result result;

	if (STEP(result, fi_endpoint, domain, info, ep, NULL) &&
	    STEP(result, fi_ep_bind, *ep, eq_or_av, 0))
		STEP(result, fi_ep_bind, *ep, &cq->fid, FI_TRANSMIT | FI_RECV);
	return result;
}

/*
 * Waits for a connection event; *@info is that of an FI_CONNREQ. Returns 0, the
 * error that the EQ reports, or -FI_EAGAIN once the time is up.
 */
int setup_next_event(struct fid_eq *eq, int timeout_ms, uint32_t *event,
		     struct fi_info **info)
{
	struct fi_eq_err_entry error = {};
	struct fi_eq_cm_entry entry;
	ssize_t ret =
		fi_eq_sread(eq, event, &entry, sizeof(entry), timeout_ms, 0);

	if (ret == -FI_EAVAIL && fi_eq_readerr(eq, &error, 0) > 0)
		return -error.err;
	if (ret < 0)
		return ret;
	*info = entry.info;
	return 0;
}
