// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Turns FI_FIDFD_RAILS, a list of devices, into the addresses that the module takes. */
#include <stdio.h>

#include "device.h"

#define SITE_RAILS "/sys/module/fidfd/parameters/rails"
#define SITE_RAILS_LEN (FIDFD_MAX_RAILS * FIDFD_NAME_LEN)
#define SEPARATORS " ,\n"

static bool list_has(const char *list, const char *name)
{
	size_t len;

	for (; *list; list += len + strspn(list + len, SEPARATORS)) {
		len = strcspn(list, SEPARATORS);
		if (len == strlen(name) && !strncmp(list, name, len))
			return true;
	}
	return false;
}

static bool is_listed(const char *list, const struct fidfd_ifaddr *ifaddr)
{
	return list_has(list, "all") || list_has(list, ifaddr->device.out_name);
}

static bool same_port(const struct fidfd_ifaddr *a,
		      const struct fidfd_ifaddr *b)
{
	return a->device.out_index == b->device.out_index &&
	       a->device.out_port == b->device.out_port;
}

static bool names_node(const struct fidfd_ifaddr *ifaddr, int family)
{
	return !fidfd_device_is_none(&ifaddr->device) &&
	       !fidfd_addr_is_link_local(&ifaddr->addr) &&
	       fidfd_addr_family(&ifaddr->addr) == family;
}

/* True for the first address of its port that can name this node to another. */
static bool is_rail(const struct fidfd_ifaddr *all,
		    const struct fidfd_ifaddr *ifaddr, int family)
{
	for (const struct fidfd_ifaddr *other = all; other < ifaddr; other++)
		if (same_port(other, ifaddr) && names_node(other, family))
			return false;
	return names_node(ifaddr, family);
}

static int find_rails(int fabric_fd, const char *list, int family,
		      struct fidfd_addr rails[FIDFD_MAX_RAILS])
{
	struct fidfd_ifaddr *all;
	int count = fidfd_ifaddrs_list(fabric_fd, &all), found = 0;

	for (int i = 0; i < count; i++) {
		if (!is_rail(all, &all[i], family) || !is_listed(list, &all[i]))
			continue;
		if (found < FIDFD_MAX_RAILS)
			rails[found++] = all[i].addr;
		else
			fidfd_warn(FI_LOG_DOMAIN,
				   "%s is left out: there can be %d rails\n",
				   all[i].device.out_name, FIDFD_MAX_RAILS);
	}
	free(all);
	if (count >= 0 && !found)
		fidfd_warn(FI_LOG_DOMAIN,
			   "no device of FI_FIDFD_RAILS has an address here\n");
	return count < 0 ? count : found;
}

/* Returns @list, or else the site's default in @site; NULL if that names nothing. */
static const char *choose_list(const char *list, char site[SITE_RAILS_LEN])
{
	fidfd_no_cancel();
	FILE *file = list ? NULL : fopen(SITE_RAILS, "re");

	if (file) {
		list = fgets(site, SITE_RAILS_LEN, file);
		fclose(file);
	}
	return list && list[strspn(list, SEPARATORS)] ? list : NULL;
}

/**
 * fidfd_rails_wanted() - check whether the job or the site names any rails
 * @list: FI_FIDFD_RAILS, or NULL if that is not set
 *
 * Context: Takes no lock.
 * Return: true if so.
 */
bool fidfd_rails_wanted(const char *list)
{
	char site[SITE_RAILS_LEN];

	return choose_list(list, site);
}

/**
 * fidfd_rails_is_later() - check whether an address is on a rail other than the first
 * @list: FI_FIDFD_RAILS, or NULL if that is not set
 * @all: this node's addresses
 * @ifaddr: one of them
 *
 * Context: Takes no lock.
 * Return: true if so.
 */
bool fidfd_rails_is_later(const char *list, const struct fidfd_ifaddr *all,
			  const struct fidfd_ifaddr *ifaddr)
{
	int family = fidfd_addr_family(&ifaddr->addr);
	char site[SITE_RAILS_LEN];

	list = choose_list(list, site);
	if (!list || !is_listed(list, ifaddr))
		return false;
	for (const struct fidfd_ifaddr *first = all; first < ifaddr; first++)
		if (is_rail(all, first, family) && is_listed(list, first))
			return !same_port(first, ifaddr);
	return false;
}

/**
 * fidfd_rails_find() - find an address for each port of the listed devices
 * @fabric_fd: the fabric's fd
 * @list: device names, or "all"; NULL for the site's default
 * @family: of the addresses
 * @rails: gets them
 *
 * One list may serve nodes that differ, so a name that is unknown here is no error.
 *
 * Context: Takes no lock.
 * Return: how many there are, or a negative errno.
 */
int fidfd_rails_find(int fabric_fd, const char *list, int family,
		     struct fidfd_addr rails[FIDFD_MAX_RAILS])
{
	char site[SITE_RAILS_LEN];

	list = choose_list(list, site);
	return list ? find_rails(fabric_fd, list, family, rails) : 0;
}
