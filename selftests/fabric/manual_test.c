// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What fi_fidfd(7) states in its tables is what the provider does. */
#include "harness.h"
#include "node.h"

#define MAX_ROWS 64
#define MAX_COLUMNS 4

struct table {
	const char *cells[MAX_ROWS][MAX_COLUMNS]; /* row 0 has the headings */
	int rows;
	int columns;
};

/* The page from @from on, up to but without the next @to. */
static char *page_part(const char *from, const char *to)
{
	char path[4096], *page = NULL, *start, *end;
	size_t size = 0;
	FILE *file;

	snprintf(path, sizeof(path), "%s/Documentation/man/fi_fidfd.7",
		 test_env("SRC"));
	file = fopen(path, "re");
	CHECK(file && getdelim(&page, &size, '\0', file) > 0);
	fclose(file);
	start = strstr(page, from);
	end = start ? strstr(start + 1, to) : NULL;
	if (!end)
		FAIL("the page lacks %s", from);
	*end = '\0';
	return start;
}

static void table_read(struct table *table, const char *first_heading)
{
	char *text = page_part(first_heading, "\n.TE"), *line;

	*table = (struct table){};
	while ((line = strsep(&text, "\n"))) {
		int column = 0;

		CHECK(table->rows < MAX_ROWS);
		while (line && column < MAX_COLUMNS)
			table->cells[table->rows][column++] =
				strsep(&line, "\t");
		table->columns = table->columns ?: column;
		CHECK(!line && column == table->columns);
		table->rows++;
	}
}

static struct fi_info *hints_for(enum fi_ep_type type)
{
	struct node node;

	node_init(&node, type, 0);
	return node.hints;
}

static struct fi_info *find(const struct fi_info *hints)
{
	struct fi_info *info = NULL;
	int ret = fi_getinfo(NODE_API, test_env("ADDR"), NULL, FI_SOURCE, hints,
			     &info);

	CHECK_EQ(info ? 0 : -FI_ENODATA, ret);
	return info;
}

static int column_of(const struct table *table, const struct fi_info *info)
{
	const char *type = fi_tostr(&info->ep_attr->type, FI_TYPE_EP_TYPE);

	for (int column = 1; column < table->columns; column++)
		if (!strcmp(table->cells[0][column], type))
			return column;
	FAIL("the table \"%s\" has no column for %s", table->cells[0][0], type);
}

/* Calls @check for each cell that concerns an endpoint type of this device. */
static void check_cells(const struct table *table,
			void (*check)(const struct fi_info *info,
				      const char *row, const char *cell))
{
	struct fi_info *info = find(hints_for(FI_EP_UNSPEC));

	CHECK(info && info->next);
	for (; info; info = info->next)
		for (int row = 1; row < table->rows; row++)
			check(info, table->cells[row][0],
			      table->cells[row][column_of(table, info)]);
}

static uint64_t cap_named(const char *name)
{
	/* libfabric 1.17 has the bit, but cannot print it. */
	if (!strcmp(name, "FI_AV_USER_ID"))
		return FI_AV_USER_ID;
	for (uint64_t bit = 1; bit; bit <<= 1)
		if (!strcmp(fi_tostr(&bit, FI_TYPE_CAPS), name))
			return bit;
	FAIL("%s is no capability", name);
}

static void check_capability(const struct fi_info *info, const char *name,
			     const char *stated)
{
	struct fi_info *hints = hints_for(info->ep_attr->type), *found;

	hints->caps = FI_MSG | cap_named(name);
	found = find(hints);
	/* The text below the table states this exception. */
	if (!has_device() && hints->caps & FI_REMOTE_COMM)
		stated = "no";
	CHECK(!found || (found->caps & hints->caps) == hints->caps);
	if (strcmp(stated, found ? "yes" : "no"))
		FAIL("%s of type %d is not \"%s\"", name, info->ep_attr->type,
		     stated);
}

TEST(capabilities_are_as_stated)
{
	uint64_t stated = FI_SEND | FI_RECV | FI_READ | FI_WRITE |
			  FI_REMOTE_READ | FI_REMOTE_WRITE;
	struct fi_info *info = find(hints_for(FI_EP_UNSPEC));
	struct table table;

	table_read(&table, "Capability\t");
	check_cells(&table, check_capability);
	for (int row = 1; row < table.rows; row++)
		stated |= cap_named(table.cells[row][0]);
	for (; info; info = info->next)
		EXPECT_EQ(0, info->caps & ~stated);
}

/**
 * struct limit - a numeric attribute
 * @name: as the page has it
 * @attr: offset of the attributes' pointer in struct fi_info
 * @field: offset within the attributes
 * @echoed: without a hint, less than the limit is reported
 * @unchecked: a greater hint is answered with the limit
 */
struct limit {
	const char *name;
	size_t attr;
	size_t field;
	bool echoed;
	bool unchecked;
};

/* clang-format off */
#define LIMIT(attr, field, echoed)				\
	{ #attr "." #field, offsetof(struct fi_info, attr),	\
	  offsetof(struct fi_##attr, field), echoed, false }
#define UNCHECKED(attr, field)					\
	{ #attr "." #field, offsetof(struct fi_info, attr),	\
	  offsetof(struct fi_##attr, field), false, true }
/* clang-format on */

static const struct limit limits[] = {
	LIMIT(ep_attr, max_msg_size, false),
	LIMIT(ep_attr, max_order_raw_size, false),
	LIMIT(ep_attr, max_order_war_size, false),
	LIMIT(ep_attr, max_order_waw_size, false),
	LIMIT(ep_attr, auth_key_size, true),
	LIMIT(tx_attr, inject_size, false),
	LIMIT(tx_attr, size, true),
	LIMIT(tx_attr, iov_limit, false),
	LIMIT(tx_attr, rma_iov_limit, false),
	LIMIT(rx_attr, size, true),
	LIMIT(rx_attr, iov_limit, false),
	LIMIT(domain_attr, cq_data_size, false),
	UNCHECKED(domain_attr, cq_cnt),
	UNCHECKED(domain_attr, ep_cnt),
	LIMIT(domain_attr, cntr_cnt, false),
	UNCHECKED(domain_attr, tx_ctx_cnt),
	UNCHECKED(domain_attr, rx_ctx_cnt),
	UNCHECKED(domain_attr, max_ep_tx_ctx),
	UNCHECKED(domain_attr, max_ep_rx_ctx),
	UNCHECKED(domain_attr, max_ep_stx_ctx),
	UNCHECKED(domain_attr, max_ep_srx_ctx),
	UNCHECKED(domain_attr, mr_key_size),
	LIMIT(domain_attr, mr_iov_limit, false),
	LIMIT(domain_attr, mr_cnt, false),
	LIMIT(domain_attr, auth_key_size, true),
	LIMIT(domain_attr, max_err_data, false),
};

static const struct limit *limit_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		if (!strcmp(limits[i].name, name))
			return &limits[i];
	FAIL("%s is no attribute", name);
}

static size_t *field_of(const struct fi_info *info, const struct limit *limit)
{
	void *const *attr = (const void *)info + limit->attr;

	return *attr + limit->field;
}

static void check_limit(const struct fi_info *info, const char *name,
			const char *stated)
{
	struct fi_info *hints = hints_for(info->ep_attr->type), *found;
	const struct limit *limit = limit_named(name);
	size_t most = strcmp(stated, "MTU") ? strtoull(stated, NULL, 10) :
					      info->nic->link_attr->mtu;
	bool right = limit->echoed || *field_of(info, limit) == most;

	*field_of(hints, limit) = most;
	found = find(hints);
	right &= found && *field_of(found, limit) == most;
	*field_of(hints, limit) = most + 1;
	found = find(hints);
	right &= limit->unchecked ? found && *field_of(found, limit) == most :
				    !found;
	if (!right)
		FAIL("%s of type %d is not limited to %s", name,
		     info->ep_attr->type, stated);
}

TEST(limits_are_as_stated)
{
	struct table table;

	table_read(&table, "Attribute\t");
	ASSERT_EQ(ARRAY_SIZE(limits), table.rows - 1);
	check_cells(&table, check_limit);
}

static int count_text(const char *text, const char *wanted)
{
	int count = 0;

	for (; (text = strstr(text, wanted)); text++)
		count++;
	return count;
}

TEST(parameters_are_as_stated)
{
	const char *section = page_part(".SH RUNTIME PARAMETERS", "\n.SH");
	struct fi_param *params;
	int count, ours = 0;

	ASSERT_EQ(0, fi_getparams(&params, &count));
	while (count--) {
		const char *name = params[count].name;
		char entry[128];

		if (strncmp(name, "FI_FIDFD_", strlen("FI_FIDFD_")))
			continue;
		snprintf(entry, sizeof(entry), "\n.B %s\n", name);
		if (count_text(section, entry) != 1)
			FAIL("the page lacks %s", name);
		ours++;
	}
	/* libfabric would print the key, so it is not told of that one. */
	EXPECT_EQ(1, count_text(section, "\n.B FI_FIDFD_AUTH_KEY\n"));
	EXPECT_EQ(ours + 1, count_text(section, "\n.B FI_FIDFD_"));
}

TEST_HARNESS_MAIN
