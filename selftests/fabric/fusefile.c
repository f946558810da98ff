// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fusefile.h"

#define FILE_NODE 2
#define MAX_WRITE (128 * KiB)
#define MAX_HELD 64
#define FOR_EVER 100000 /* seconds */

static struct fusefile *file;
static int device;

static struct held_read {
	uint64_t unique;
	struct fuse_read_in in;
} held[MAX_HELD];

static void reply(uint64_t unique, int error, const void *data, size_t len)
{
	struct fuse_out_header head = { sizeof(head) + len, -error, unique };
	struct iovec iov[] = { { &head, sizeof(head) }, { (void *)data, len } };

	/* The request may have been withdrawn. */
	CHECK(writev(device, iov, 2) > 0 || errno == ENOENT);
}

static void answer_reads(void)
{
	while (file->held && !file->hold) {
		const struct held_read *read = &held[--file->held];

		if (file->fail)
			reply(read->unique, EIO, NULL, 0);
		else
			reply(read->unique, 0, file->data + read->in.offset,
			      read->in.size);
	}
}

static struct fuse_attr attributes(uint64_t node)
{
	return (struct fuse_attr){
		.ino = node,
		.size = FUSEFILE_SIZE,
		.mode = 0777 | (node == FILE_NODE ? S_IFREG : S_IFDIR),
		.nlink = 1,
	};
}

#define REPLY(type, ...)                                      \
	reply(head->unique, 0, &(struct type){ __VA_ARGS__ }, \
	      sizeof(struct type))

static void serve_request(const struct fuse_in_header *head)
{
	const struct fuse_write_in *write = (const void *)(head + 1);

	switch (head->opcode) {
	case FUSE_INIT:
		/* Asynchronous reads leave the faulting task a killable wait. */
		REPLY(fuse_init_out, .major = FUSE_KERNEL_VERSION,
		      .minor = FUSE_KERNEL_MINOR_VERSION,
		      .flags = FUSE_ASYNC_READ, .max_readahead = 64 * KiB,
		      .max_background = MAX_HELD,
		      .congestion_threshold = MAX_HELD, .max_write = MAX_WRITE);
		break;
	case FUSE_LOOKUP:
		REPLY(fuse_entry_out, .nodeid = FILE_NODE,
		      .entry_valid = FOR_EVER, .attr_valid = FOR_EVER,
		      .attr = attributes(FILE_NODE));
		break;
	case FUSE_GETATTR:
	case FUSE_SETATTR:
		REPLY(fuse_attr_out, .attr_valid = FOR_EVER,
		      .attr = attributes(head->nodeid));
		break;
	case FUSE_OPEN:
		REPLY(fuse_open_out, .fh = 1);
		break;
	case FUSE_READ:
		CHECK(file->held < MAX_HELD);
		held[file->held].unique = head->unique;
		held[file->held++].in =
			*(const struct fuse_read_in *)(head + 1);
		break;
	case FUSE_WRITE:
		memcpy(file->data + write->offset, write + 1, write->size);
		REPLY(fuse_write_out, .size = write->size);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	default:
		reply(head->unique, ENOSYS, NULL, 0);
	}
}

/* Until the caller's end of @link closes. */
static void serve(int link)
{
	struct pollfd fds[] = { { device, POLLIN, 0 }, { link, POLLIN, 0 } };
	void *request = buffer_alloc(2 * MAX_WRITE);

	while (poll(fds, 2, file->held ? 20 : -1) >= 0 && !fds[1].revents) {
		if (fds[0].revents & POLLERR)
			break;
		if (fds[0].revents && read(device, request, 2 * MAX_WRITE) > 0)
			serve_request(request);
		answer_reads();
	}
}

static void mount_privately(const char *path)
{
	char options[128];

	CHECK(in_guest());
	if (access("/sys/module/fuse", F_OK))
		CHECK_EQ(0, shell("modprobe fuse"));
	device = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	CHECK(device >= 0);
	CHECK(!unshare(CLONE_NEWNS));
	CHECK(!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	snprintf(options, sizeof(options),
		 "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
		 device);
	CHECK(!mount("fusefile", path, "fuse", 0, options));
}

struct fusefile *fusefile_start(char **map)
{
	const int access = PROT_READ | PROT_WRITE;
	char path[64] = "/run/fusefile-XXXXXX";
	struct child server;
	int fd;

	file = mmap(NULL, sizeof(*file), access, MAP_SHARED | MAP_ANONYMOUS, -1,
		    0);
	CHECK(file != MAP_FAILED && mkdtemp(path));
	mount_privately(path);
	if (child_fork(&server)) {
		serve(server.fd);
		child_exit();
	}
	close(device);

	fd = open(strcat(path, "/file"), O_RDWR | O_CLOEXEC);
	*map = mmap(NULL, FUSEFILE_SIZE, access, MAP_SHARED, fd, 0);
	CHECK(*map != MAP_FAILED);
	close(fd);
	return file;
}
