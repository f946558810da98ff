// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Address vectors: handles, bad arrays, and the table against a model. */
#include "harness.h"
#include "raw.h"

#define MODEL_SIZE 600

FIXTURE(av)
{
	struct raw_node node;
	int av;
};

FIXTURE_SETUP(av)
{
	become_nobody();
	raw_node_open(&self->node);
	self->av = av_open(self->node.domain);
}

FIXTURE_TEARDOWN(av)
{
}

#define IO(cmd, ...) av_io(self->node.domain, FIDFD_AV_##cmd, __VA_ARGS__)
#define CREATE(...) \
	CALL(self->node.domain, FIDFD_AV_CREATE, fidfd_av_create, __VA_ARGS__)
#define CLOSE(handle) \
	CALL(self->node.domain, FIDFD_AV_CLOSE, fidfd_av_close, .av = handle)

/* The port of an entry, or the error. */
static long port_at(FIXTURE_DATA(av) * self, int64_t index)
{
	struct fidfd_addr addr = {};

	return IO(LOOKUP, self->av, 1, &addr, &index) ?: addr.port;
}

static int64_t insert_port(FIXTURE_DATA(av) * self, uint16_t port)
{
	struct fidfd_addr addr = self->node.addr;
	int64_t index;

	addr.port = port;
	CHECK_EQ(1, IO(INSERT, self->av, 1, &addr, &index));
	return index;
}

TEST_F(av, create_checks_its_values)
{
	struct fidfd_av_create endless = {};

	memset(endless.name, 'x', sizeof(endless.name));
	EXPECT_EQ(-EINVAL, call(self->node.domain, FIDFD_AV_CREATE, &endless,
				sizeof(endless)));
	EXPECT_EQ(-EINVAL, CREATE(.context_bits = 17));
	EXPECT_EQ(-ENOENT, CREATE(.flags = FIDFD_AV_READ_ONLY));
	EXPECT_EQ(-ENOENT, CREATE(.flags = FIDFD_AV_READ_ONLY, .name = "none"));

	EXPECT_EQ(-EBUSY, plain(self->node.domain, FIDFD_CLOSE));
	EXPECT_EQ(0, CLOSE(self->av));
	EXPECT_EQ(0, plain(self->node.domain, FIDFD_CLOSE));
}

TEST_F(av, handle_must_be_open)
{
	const uint32_t handles[] = { 0, self->av, UINT32_MAX };
	struct fidfd_addr addr = self->node.addr;
	int64_t index = insert_port(self, 1);

	ASSERT_EQ(0, CLOSE(self->av));
	for (size_t i = 0; i < ARRAY_SIZE(handles); i++) {
		EXPECT_EQ(-EINVAL, IO(INSERT, handles[i], 1, &addr, &index));
		EXPECT_EQ(-EINVAL, IO(LOOKUP, handles[i], 1, &addr, &index));
		EXPECT_EQ(-EINVAL, IO(REMOVE, handles[i], 1, NULL, &index));
		EXPECT_EQ(-EINVAL, CLOSE(handles[i]));
	}
}

TEST_F(av, bad_array_leaves_no_untold_entry)
{
	int64_t *end = buffer_alloc(getpagesize()) + getpagesize(), index = 0;
	struct fidfd_addr addrs[2] = { { .port = 1 }, { .port = 2 } };

	EXPECT_EQ(-EINVAL, IO(INSERT, self->av, UINT32_MAX, addrs, &index));
	EXPECT_EQ(-EFAULT, IO(INSERT, self->av, 1, (void *)BAD_PTR, &index));
	EXPECT_EQ(-EFAULT, IO(INSERT, self->av, 2, addrs, end - 1));
	EXPECT_EQ(-EFAULT, IO(LOOKUP, self->av, 1, (void *)BAD_PTR, &index));
	EXPECT_EQ(-EFAULT, IO(LOOKUP, self->av, 1, addrs, end));
	EXPECT_EQ(-EFAULT, IO(REMOVE, self->av, 1, NULL, end));
	EXPECT_EQ(1, port_at(self, 0));
	EXPECT_EQ(-EINVAL, port_at(self, 1));
}

TEST_F(av, bad_element_fails_alone)
{
	struct fidfd_addr addrs[] = { { .port = 1 },
				      { .reserved = 1 },
				      { .port = 3 } };
	int64_t indices[ARRAY_SIZE(addrs)];

	ASSERT_EQ(2, IO(INSERT, self->av, 3, addrs, indices));
	EXPECT_EQ(-EOPNOTSUPP, indices[1]);
	EXPECT_EQ(3, port_at(self, indices[2]));
	EXPECT_EQ(-EINVAL, port_at(self, 1LL << 32));
	EXPECT_EQ(-EINVAL, IO(REMOVE, self->av, 3, NULL, indices));
	EXPECT_EQ(-EINVAL, port_at(self, indices[0]));
	EXPECT_EQ(-EINVAL, port_at(self, indices[2]));
}

TEST_F(av, read_only_handle_sees_but_cannot_change)
{
	struct fidfd_addr addr = {};
	int64_t index;

	self->av = must(CREATE(.name = "shared"));
	index = insert_port(self, 7);
	EXPECT_EQ(index, insert_port(self, 7));
	self->av = must(CREATE(.flags = FIDFD_AV_READ_ONLY, .name = "shared"));
	EXPECT_EQ(-EACCES, IO(INSERT, self->av, 1, &addr, &index));
	EXPECT_EQ(-EACCES, IO(REMOVE, self->av, 1, NULL, &index));
	EXPECT_EQ(7, port_at(self, index));
}

/* Few ports, so that many entries repeat an address. */
TEST_F(av, random_changes_agree_with_an_array)
{
	uint16_t model[MODEL_SIZE + 1] = {};
	uint64_t state = random_seed();

	for (int step = 0; step < 4000; step++) {
		int64_t index = random_below(&state, MODEL_SIZE), lowest = 0;

		ASSERT_EQ(model[index] ?: -EINVAL, port_at(self, index));
		while (model[lowest])
			lowest++;
		if (lowest < MODEL_SIZE && random_below(&state, 2)) {
			model[lowest] =
				1 + random_below(&state, MODEL_SIZE / 2);
			ASSERT_EQ(lowest, insert_port(self, model[lowest]));
		} else {
			ASSERT_EQ(model[index] ? 0 : -EINVAL,
				  IO(REMOVE, self->av, 1, NULL, &index));
			model[index] = 0;
		}
	}
}

TEST_HARNESS_MAIN
