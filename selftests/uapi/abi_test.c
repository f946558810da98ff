// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The calling convention, for every command. A new ioctl adds its row. */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "harness.h"
#include "world.h"

#define ON(kind) (1U << (kind))
#define SETS (ON(WAITSET) | ON(POLLSET))
#define ENDPOINTS (ON(EP) | ON(PEP))
#define AT(type, field) offsetof(struct type, field)
#define ARG_WORDS 128

/**
 * struct command - one ioctl
 * @name: for messages
 * @cmd: its number
 * @size: the size of its struct
 * @kinds: the fds that have it
 * @open: a process that does not own the domain may call it
 * @strict: offsets of bytes in which a set top bit is unknown
 */
struct command {
	const char *name;
	unsigned long cmd;
	size_t size;
	unsigned int kinds;
	bool open;
	size_t strict[3];
};

#define ROW(name, type, kinds, open, ...)                              \
	{                                                              \
#name, FIDFD_##name, sizeof(struct type), kinds, open, \
		{                                                      \
			__VA_ARGS__                                    \
		}                                                      \
	}
#define PLAIN(name, kinds, open) \
	ROW(name, fidfd_plain, kinds, open, AT(fidfd_plain, flags))

/* clang-format off */
static const struct command commands[] = {
	ROW(QUERY, fidfd_query, ON(FABRIC), true),
	ROW(DEVICE_FIND, fidfd_device_find, ON(FABRIC), true),
	ROW(DOMAIN_CREATE, fidfd_domain_create, ON(FABRIC), true,
	    AT(fidfd_domain_create, flags)),
	ROW(DOMAIN_STATS, fidfd_domain_stats, ON(DOMAIN), true,
	    AT(fidfd_domain_stats, flags)),
	ROW(WAIT, fidfd_wait, ON(EQ) | ON(CQ) | ON(CNTR) | ON(WAITSET), true,
	    AT(fidfd_wait, flags)),
	PLAIN(SIGNAL, ON(CQ) | ON(WAITSET), true),
	ROW(EQ_CREATE, fidfd_eq_create, ON(FABRIC), true,
	    AT(fidfd_eq_create, flags), AT(fidfd_eq_create, reserved)),
	ROW(EQ_READ, fidfd_eq_io, ON(EQ), true,
	    AT(fidfd_eq_io, flags), AT(fidfd_eq_io, reserved)),
	ROW(EQ_WRITE, fidfd_eq_io, ON(EQ), true,
	    AT(fidfd_eq_io, flags), AT(fidfd_eq_io, reserved)),
	ROW(CQ_CREATE, fidfd_cq_create, ON(DOMAIN), false,
	    AT(fidfd_cq_create, flags), AT(fidfd_cq_create, cpu)),
	PLAIN(CQ_ENTER, ON(CQ), true),
	PLAIN(CNTR_CREATE, ON(DOMAIN), false),
	ROW(CNTR_UPDATE, fidfd_cntr_update, ON(CNTR), false,
	    AT(fidfd_cntr_update, op), AT(fidfd_cntr_update, reserved)),
	ROW(WORK_CANCEL, fidfd_work_cancel, ON(DOMAIN), false,
	    AT(fidfd_work_cancel, flags), AT(fidfd_work_cancel, reserved)),
	PLAIN(WAITSET_CREATE, ON(FABRIC), true),
	PLAIN(POLLSET_CREATE, ON(DOMAIN), false),
	ROW(SET_ADD, fidfd_set_member, SETS, false),
	ROW(SET_DEL, fidfd_set_member, SETS, false),
	ROW(SET_READ, fidfd_set_read, SETS, true),
	ROW(AV_CREATE, fidfd_av_create, ON(DOMAIN), false,
	    AT(fidfd_av_create, flags), AT(fidfd_av_create, reserved)),
	ROW(AV_INSERT, fidfd_av_io, ON(DOMAIN), false, AT(fidfd_av_io, reserved)),
	ROW(AV_REMOVE, fidfd_av_io, ON(DOMAIN), false, AT(fidfd_av_io, reserved)),
	ROW(AV_LOOKUP, fidfd_av_io, ON(DOMAIN), false, AT(fidfd_av_io, reserved)),
	ROW(AV_INSERT_IDS, fidfd_av_io, ON(DOMAIN), false, AT(fidfd_av_io, reserved)),
	ROW(AV_SET_ID, fidfd_av_id, ON(DOMAIN), false),
	ROW(AV_CLOSE, fidfd_av_close, ON(DOMAIN), false),
	ROW(MR_CREATE, fidfd_mr_create, ON(DOMAIN), false,
	    AT(fidfd_mr_create, access), AT(fidfd_mr_create, reserved)),
	ROW(MR_PIN, fidfd_mr_create, ON(DOMAIN), false,
	    AT(fidfd_mr_create, access), AT(fidfd_mr_create, reserved)),
	ROW(MR_BIND, fidfd_mr_control, ON(DOMAIN), false),
	ROW(MR_CLOSE, fidfd_mr_control, ON(DOMAIN), false),
	ROW(EP_CREATE, fidfd_ep_create, ON(DOMAIN), false, AT(fidfd_ep_create, type),
	    AT(fidfd_ep_create, flags) + 1, AT(fidfd_ep_create, reserved[5])),
	ROW(PEP_CREATE, fidfd_pep_create, ON(FABRIC), true,
	    AT(fidfd_pep_create, flags) + 1, AT(fidfd_pep_create, reserved[6])),
	ROW(EP_BIND, fidfd_ep_bind, ENDPOINTS, false, AT(fidfd_ep_bind, flags)),
	PLAIN(EP_ENABLE, ON(EP), false),
	ROW(EP_SETNAME, fidfd_ep_name, ENDPOINTS, false, AT(fidfd_ep_name, flags)),
	ROW(EP_GETNAME, fidfd_ep_name, ENDPOINTS, false, AT(fidfd_ep_name, flags)),
	ROW(EP_GETPEER, fidfd_ep_name, ON(EP), false, AT(fidfd_ep_name, flags)),
	ROW(PEP_LISTEN, fidfd_pep_listen, ON(PEP), true,
	    AT(fidfd_pep_listen, flags), AT(fidfd_pep_listen, reserved)),
	ROW(EP_CONNECT, fidfd_cm, ON(EP), false),
	ROW(EP_ACCEPT, fidfd_cm, ON(EP), false),
	ROW(PEP_REJECT, fidfd_cm, ON(PEP), true),
	ROW(EP_SETOPT, fidfd_ep_opt, ON(EP), false, AT(fidfd_ep_opt, option)),
	ROW(EP_GETOPT, fidfd_ep_opt, ON(EP), false, AT(fidfd_ep_opt, option)),
	ROW(EP_POST, fidfd_post, ON(EP), false),
	ROW(EP_CANCEL, fidfd_cancel, ON(EP), false, AT(fidfd_cancel, flags)),
	PLAIN(EP_SHUTDOWN, ON(EP), false),
	PLAIN(CLOSE, ON(KINDS) - 1, false),
};

/* clang-format on */

/* One command on one of the fds that have it; start from all zero. */
struct target {
	unsigned int next;
	const struct command *command;
	enum kind kind;
};

static bool next_target(struct target *target)
{
	while (target->next < ARRAY_SIZE(commands) * KINDS) {
		target->command = &commands[target->next / KINDS];
		target->kind = target->next++ % KINDS;
		if (target->command->kinds & ON(target->kind))
			return true;
	}
	return false;
}

/* Calls with a struct of @size bytes, all zero but for a top bit @at. */
static long try(const struct world *world, const struct target *target,
		size_t size, size_t at)
{
	uint64_t arg[ARG_WORDS] = {};

	if (at)
		((uint8_t *)arg)[at] = 0x80;
	return call(world->fd[target->kind], target->command->cmd, arg, size);
}

static void check_result(const struct target *target, long expected, long seen)
{
	if (seen != expected)
		FAIL("%s on kind %d gave %ld, not %ld", target->command->name,
		     target->kind, seen, expected);
}

#define EXPECT_RESULT(expected, seen) TRACED(check_result(&t, expected, seen))

FIXTURE(abi)
{
	struct world world;
};

FIXTURE_SETUP(abi)
{
	become_nobody();
	world_open(&self->world);
}

FIXTURE_TEARDOWN(abi)
{
}

TEST_F(abi, short_struct_is_invalid)
{
	for (struct target t = {}; next_target(&t);) {
		size_t size = t.command->size;

		EXPECT_RESULT(-EINVAL, try(&self->world, &t, size - 1, 0));
		EXPECT_RESULT(-EINVAL, try(&self->world, &t, 0, 0));
	}
}

TEST(a_struct_that_has_grown_is_taken_at_its_released_size)
{
	struct fidfd_domain_create cmd = { .flags = FIDFD_DOMAIN_LOCAL,
					   .device = FIDFD_DEVICE_NONE,
					   .rail_count = UINT32_MAX };

	EXPECT_LE(0, call(fabric_open(), FIDFD_DOMAIN_CREATE, &cmd, 24));
}

TEST_F(abi, nonzero_excess_is_too_big)
{
	for (struct target t = {}; next_target(&t);) {
		size_t size = t.command->size;

		EXPECT_RESULT(-E2BIG, try(&self->world, &t, size + 1, size));
		EXPECT_RESULT(-E2BIG,
			      try(&self->world, &t, size + 64, size + 63));
		EXPECT_RESULT(-E2BIG, try(&self->world, &t, UINT32_MAX, size));
	}
}

TEST_F(abi, zero_excess_changes_nothing)
{
	struct world twin;

	world_open(&twin);
	for (struct target t = {}; next_target(&t);) {
		long exact = try(&self->world, &t, t.command->size, 0);
		long longer = try(&twin, &t, t.command->size + 64, 0);

		EXPECT_RESULT(exact < 0 ? exact : 0, longer < 0 ? longer : 0);
		EXPECT_RESULT(false, longer == -E2BIG || longer == -ENOTTY);
	}
}

TEST_F(abi, unknown_bits_are_not_supported)
{
	for (struct target t = {}; next_target(&t);) {
		const struct command *command = t.command;

		for (size_t i = 0; i < ARRAY_SIZE(command->strict); i++) {
			if (!command->strict[i])
				break;
			EXPECT_RESULT(-EOPNOTSUPP,
				      try(&self->world, &t, command->size,
					  command->strict[i]));
		}
	}
}

TEST_F(abi, bad_pointer_faults)
{
	size_t page = getpagesize();
	uint32_t *last = buffer_alloc(page) + page - sizeof(*last);

	for (struct target t = {}; next_target(&t);) {
		int fd = self->world.fd[t.kind];

		EXPECT_RESULT(EFAULT,
			      ioctl(fd, t.command->cmd, BAD_PTR) ? errno : 0);
		/* Only the size can be read. */
		EXPECT_RESULT(-EFAULT,
			      call(fd, t.command->cmd, last, t.command->size));
	}
}

TEST_F(abi, unwritable_result_faults)
{
	struct fidfd_query *query = buffer_alloc(getpagesize());

	query->size = sizeof(*query);
	ASSERT_EQ(0, mprotect(query, getpagesize(), PROT_READ));
	ASSERT_EQ(-1, ioctl(self->world.fd[FABRIC], FIDFD_QUERY, query));
	ASSERT_EQ(EFAULT, errno);
}

static bool has_command(enum kind kind, unsigned long cmd)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (commands[i].cmd == cmd)
			return commands[i].kinds & ON(kind);
	return false;
}

TEST_F(abi, every_other_ioctl_is_unknown)
{
	for (enum kind kind = 0; kind < KINDS; kind++) {
		int fd = self->world.fd[kind];

		for (unsigned int nr = 0; nr < 256; nr++) {
			if (has_command(kind, FIDFD_IO(nr)))
				continue;
			EXPECT_EQ(-ENOTTY, plain(fd, FIDFD_IO(nr)))
			TH_LOG("command %#x on kind %d", nr, kind);
		}
		EXPECT_EQ(-ENOTTY, plain(fd, _IO(0xfc, 0)));
		EXPECT_EQ(-ENOTTY,
			  plain(fd, _IOW(0xfd, 0, struct fidfd_plain)));
	}
}

TEST_F(abi, forked_child_does_not_own_the_domain)
{
	struct child child;

	if (child_fork(&child)) {
		for (struct target t = {}; next_target(&t);) {
			bool owned = t.kind == DOMAIN ||
				     world_parent(t.kind) == DOMAIN;
			long ret;

			if (!owned)
				continue;
			ret = try(&self->world, &t, t.command->size, 0);
			if ((ret == -EPERM) == t.command->open)
				FAIL("%s on kind %d gave %ld", t.command->name,
				     t.kind, ret);
		}
		child_exit();
	}
	child_reap(&child);
	ASSERT_EQ(0, plain(self->world.fd[CQ], FIDFD_CLOSE));
}

TEST_F(abi, retired_object_is_in_the_wrong_state)
{
	for (int kind = KINDS - 1; kind >= 0; kind--)
		ASSERT_EQ(0, plain(self->world.fd[kind], FIDFD_CLOSE));
	for (struct target t = {}; next_target(&t);)
		EXPECT_RESULT(-EBADFD,
			      try(&self->world, &t, t.command->size, 0));
}

/* Every command that takes an fd, given @fd. */
static long pass_fd(const struct world *world, int way, int fd)
{
	const int *own = world->fd;

	switch (way) {
	case 0:
		return set_add(own[WAITSET], fd, 0);
	case 1:
		return set_add(own[POLLSET], fd, 0);
	case 2:
		return cntr_defer(own[CNTR], FIDFD_CNTR_ADD, 1, fd, 1, 0);
	case 3:
		return CALL(own[DOMAIN], FIDFD_WORK_CANCEL, fidfd_work_cancel,
			    .flags = FIDFD_WORK_ALL, .trigger_fd = fd);
	case 4:
		return ep_bind(own[PEP], fd, 0);
	case 5:
		return CALL(own[DOMAIN], FIDFD_MR_BIND, fidfd_mr_control,
			    .cntr_fd = fd, .key = 1);
	default:
		return ep_bind(own[EP], fd, FIDFD_BIND_SEND);
	}
}

static const unsigned int accepted[] = {
	ON(EQ) | ON(CQ) | ON(CNTR),
	ON(CQ) | ON(CNTR),
	ON(CNTR),
	ON(CNTR),
	ON(EQ),
	ON(CNTR),
	ON(CQ) | ON(CNTR),
};

TEST_F(abi, fd_fields_are_checked)
{
	int null = open("/dev/null", O_RDONLY), closed = dup(null);
	struct world *world = &self->world, stranger;

	world_open(&stranger);
	close(closed);
	must(CALL(world->fd[DOMAIN], FIDFD_MR_CREATE, fidfd_mr_create, .key = 1,
		  .iov_count = 1, .iov[0] = { PTR(&null), sizeof(null) }));

	for (size_t way = 0; way < ARRAY_SIZE(accepted); way++) {
		EXPECT_EQ(-EBADF, pass_fd(world, way, closed));
		EXPECT_EQ(-EBADF, pass_fd(world, way, INT32_MAX));
		EXPECT_EQ(-EINVAL, pass_fd(world, way, null));
		for (enum kind kind = 0; kind < KINDS; kind++) {
			bool fits = accepted[way] & ON(kind);

			EXPECT_EQ(fits ? 0 : -EINVAL,
				  pass_fd(world, way, world->fd[kind]))
			TH_LOG("way %zu, kind %d", way, kind);
			if (fits)
				CHECK_EQ(-EXDEV, pass_fd(world, way,
							 stranger.fd[kind]));
		}
	}
}

TEST_F(abi, sibling_domain_is_foreign_except_to_a_wait_set)
{
	int cntr = cntr_open(must(world_create(&self->world, DOMAIN)));
	const int *fd = self->world.fd;

	EXPECT_EQ(-EXDEV, set_add(fd[POLLSET], cntr, 0));
	EXPECT_EQ(-EXDEV, cntr_defer(fd[CNTR], FIDFD_CNTR_ADD, 1, cntr, 1, 0));
	EXPECT_EQ(-EXDEV, ep_bind(fd[EP], cntr, FIDFD_BIND_SEND));
	EXPECT_EQ(0, set_add(fd[WAITSET], cntr, 0));
}

TEST_F(abi, fds_close_on_exec_and_cannot_be_written)
{
	for (enum kind kind = 0; kind < KINDS; kind++) {
		int fd = self->world.fd[kind];

		EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
		EXPECT_EQ(-1, write(fd, &fd, sizeof(fd)));
		EXPECT_EQ(-1, lseek(fd, 0, SEEK_SET));
	}
}

static int map_errno(int fd, size_t len, int prot, int flags, uint64_t offset)
{
	return mmap(NULL, len, prot, flags, fd, offset) == MAP_FAILED ? errno :
									0;
}

TEST_F(abi, kernel_pages_cannot_be_made_writable)
{
	const enum kind kinds[] = { EQ, CQ, WAITSET, POLLSET };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		int fd = self->world.fd[kinds[i]];
		void *area = map(fd, 1, FIDFD_MMAP_KERNEL);

		EXPECT_EQ(EPERM, map_errno(fd, 1, PROT_READ | PROT_WRITE,
					   MAP_SHARED, FIDFD_MMAP_KERNEL));
		EXPECT_EQ(-1, mprotect(area, 1, PROT_READ | PROT_WRITE));
		EXPECT_EQ(MAP_FAILED, mremap(area, 1, MiB, MREMAP_MAYMOVE));
	}
}

TEST_F(abi, only_documented_mappings_exist)
{
	const uint64_t offsets[] = { FIDFD_MMAP_KERNEL, FIDFD_MMAP_USER,
				     getpagesize() };
	const unsigned int mappable[] = { ON(EQ) | ON(CQ) | SETS,
					  ON(CQ) | ON(CNTR), 0 };

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		for (enum kind kind = 0; kind < KINDS; kind++) {
			int fd = self->world.fd[kind];

			EXPECT_EQ(!!(mappable[i] & ON(kind)),
				  !map_errno(fd, 1, PROT_READ, MAP_SHARED,
					     offsets[i]));
			EXPECT_NE(0, map_errno(fd, MiB, PROT_READ, MAP_SHARED,
					       offsets[i]));
			EXPECT_NE(0, map_errno(fd, 1, PROT_READ, MAP_PRIVATE,
					       offsets[i]));
		}
	}
}

TEST_F(abi, advertised_queue_sizes_are_the_limits)
{
	const int *fd = self->world.fd;
	struct fidfd_query query;

	ASSERT_EQ(0, call(fd[FABRIC], FIDFD_QUERY, &query, sizeof(query)));
	ASSERT_EQ(FIDFD_ABI_VERSION, query.out_abi_version);
	EXPECT_LE(0, CALL(fd[FABRIC], FIDFD_EQ_CREATE, fidfd_eq_create,
			  .entries = query.out_max_eq_size));
	EXPECT_EQ(-EINVAL, CALL(fd[FABRIC], FIDFD_EQ_CREATE, fidfd_eq_create,
				.entries = query.out_max_eq_size + 1));
	EXPECT_LE(0, CALL(fd[DOMAIN], FIDFD_CQ_CREATE, fidfd_cq_create,
			  .entries = query.out_max_cq_size));
	EXPECT_EQ(-EINVAL, CALL(fd[DOMAIN], FIDFD_CQ_CREATE, fidfd_cq_create,
				.entries = query.out_max_cq_size * 2));
	EXPECT_EQ(-EINVAL, CALL(fd[DOMAIN], FIDFD_CQ_CREATE, fidfd_cq_create,
				.entries = 3));
	EXPECT_EQ(-EINVAL, CALL(fd[DOMAIN], FIDFD_CQ_CREATE, fidfd_cq_create));
}

TEST_F(abi, absent_device_is_reported)
{
	int fabric = self->world.fd[FABRIC];
	struct fidfd_addr loopback = { .ip[15] = 1 };

	EXPECT_EQ(-ENODEV, CALL(fabric, FIDFD_DEVICE_FIND, fidfd_device_find,
				.addr = loopback));
	EXPECT_EQ(-ENODEV, CALL(fabric, FIDFD_DEVICE_FIND, fidfd_device_find,
				.index = INT32_MAX));
	EXPECT_EQ(-ENODEV, CALL(fabric, FIDFD_DOMAIN_CREATE,
				fidfd_domain_create, .device = INT32_MAX));
}

TEST_HARNESS_MAIN
