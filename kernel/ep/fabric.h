/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What ep/fabric.c, the fabric's fd, provides to main.c. */
#ifndef FIDFD_EP_FABRIC_H
#define FIDFD_EP_FABRIC_H

#include <linux/fs.h>

int fidfd_fabric_open(struct inode *inode, struct file *file);
void fidfd_fabrics_await(void);

#endif
