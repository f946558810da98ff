/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Shared with the test that has paths cut, so it includes nothing. */
#ifndef FIDFD_CORE_CUT_POINTS_H
#define FIDFD_CORE_CUT_POINTS_H

/* Where a path can be cut; indexes the parameters cut_odds and cuts. */
enum fidfd_cut_point {
	FIDFD_CUT_CONNECTING, /* at each step of setting it up */
	FIDFD_CUT_SENDING, /* before a work request is posted */
	FIDFD_CUT_COMPLETING, /* before a completion is handled */
	FIDFD_CUT_CLOSING, /* as a CLOSE record is written or read */
	FIDFD_CUT_REPLAYING, /* between two frames that are sent again */
	FIDFD_CUT_POINTS,
};

#endif
