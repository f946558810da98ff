// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The nic field of an fi_info: a device's attributes, read from sysfs. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "device.h"

#define TEXTS 8
#define TEXT_LEN FIDFD_NAME_LEN
#define PORT_ACTIVE 4

/* One allocation, so that it is copied and freed in one step. */
struct fidfd_nic {
	struct fid_nic nic;
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
	char text[TEXTS][TEXT_LEN]; /* what their strings point to */
};

static struct fidfd_nic *nic_dup(const struct fidfd_nic *from)
{
	struct fidfd_nic *nic = malloc(sizeof(*nic));

	if (!nic)
		return NULL;

	*nic = *from;
	nic->nic.device_attr = &nic->device;
	nic->nic.bus_attr = &nic->bus;
	nic->nic.link_attr = &nic->link;
	nic->device.name = nic->text[0];
	nic->device.device_id = nic->text[1];
	nic->device.device_version = nic->text[2];
	nic->device.vendor_id = nic->text[3];
	nic->device.driver = nic->text[4];
	nic->device.firmware = nic->text[5];
	nic->link.address = nic->text[6];
	nic->link.network_type = nic->text[7];
	return nic;
}

static int nic_close(struct fid *fid)
{
	free(fid);
	return 0;
}

static int nic_control(struct fid *fid, int command, void *arg)
{
	struct fid_nic **dup = arg;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	*dup = (struct fid_nic *)nic_dup((struct fidfd_nic *)fid);
	return *dup ? 0 : -FI_ENOMEM;
}

/* Appends to what @buf holds, as fi_tostr() expects. */
static int nic_tostr(const struct fid *fid, char *buf, size_t len)
{
	static const char *const states[] = {
		[FI_LINK_UNKNOWN] = "FI_LINK_UNKNOWN",
		[FI_LINK_DOWN] = "FI_LINK_DOWN",
		[FI_LINK_UP] = "FI_LINK_UP",
	};
	const struct fidfd_nic *nic = (const struct fidfd_nic *)fid;
	const struct fi_pci_attr *pci = &nic->bus.attr.pci;
	size_t used = strnlen(buf, len);
	char bus[TEXT_LEN] = "FI_BUS_UNKNOWN";

	if (nic->bus.bus_type == FI_BUS_PCI)
		snprintf(bus, sizeof(bus), "FI_BUS_PCI %04x:%02x:%02x.%x",
			 pci->domain_id, pci->bus_id, pci->device_id,
			 pci->function_id);

	snprintf(buf + used, len - used,
		 "    nic:\n"
		 "        fi_device_attr:\n"
		 "            name: %s\n"
		 "            device_id: %s\n"
		 "            device_version: %s\n"
		 "            vendor_id: %s\n"
		 "            driver: %s\n"
		 "            firmware: %s\n"
		 "        fi_bus_attr:\n"
		 "            bus_type: %s\n"
		 "        fi_link_attr:\n"
		 "            address: %s\n"
		 "            mtu: %zu\n"
		 "            speed: %zu\n"
		 "            state: %s\n"
		 "            network_type: %s\n",
		 nic->device.name, nic->device.device_id,
		 nic->device.device_version, nic->device.vendor_id,
		 nic->device.driver, nic->device.firmware, bus,
		 nic->link.address, nic->link.mtu, nic->link.speed,
		 states[nic->link.state], nic->link.network_type);
	return 0;
}

static struct fi_ops nic_ops = {
	.size = sizeof(struct fi_ops),
	.close = nic_close,
	.bind = FIDFD_NOSYS,
	.control = nic_control,
	.ops_open = FIDFD_NOSYS,
	.tostr = nic_tostr,
};

/* The file's first line, or nothing. */
static void read_line(int dir, const char *path, char text[TEXT_LEN])
{
	int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t len = 0;

	if (fd >= 0) {
		len = read(fd, text, TEXT_LEN - 1);
		close(fd);
	}
	text[MAX(len, 0)] = '\0';
	text[strcspn(text, "\n")] = '\0';
}

/* The last component of the link's target, or nothing. */
static void read_link_name(int dir, const char *path, char text[TEXT_LEN])
{
	char target[PATH_MAX];
	ssize_t len = readlinkat(dir, path, target, sizeof(target) - 1);

	target[MAX(len, 0)] = '\0';
	snprintf(text, TEXT_LEN, "%s", basename(target));
}

static void read_device(struct fidfd_nic *nic, int dir)
{
	struct fi_pci_attr *pci = &nic->bus.attr.pci;
	char slot[TEXT_LEN];

	read_line(dir, "fw_ver", nic->device.firmware);
	read_link_name(dir, "device/driver", nic->device.driver);
	read_link_name(dir, "device", slot);
	if (sscanf(slot, "%hx:%hhx:%hhx.%hhx", &pci->domain_id, &pci->bus_id,
		   &pci->device_id, &pci->function_id) != 4) {
		memset(pci, 0, sizeof(*pci));
		return;
	}
	nic->bus.bus_type = FI_BUS_PCI;
	read_line(dir, "device/device", nic->device.device_id);
	read_line(dir, "device/revision", nic->device.device_version);
	read_line(dir, "device/vendor", nic->device.vendor_id);
}

static void read_port(struct fidfd_nic *nic, int device_dir, uint32_t port)
{
	unsigned long whole;
	char text[TEXT_LEN];
	char *end;
	int dir;

	snprintf(text, sizeof(text), "ports/%u", port);
	dir = openat(device_dir, text, O_PATH | O_CLOEXEC);
	if (dir < 0)
		return;

	read_line(dir, "gids/0", nic->link.address);
	read_line(dir, "link_layer", nic->link.network_type);
	read_line(dir, "state", text);
	nic->link.state = atoi(text) == PORT_ACTIVE ? FI_LINK_UP : FI_LINK_DOWN;

	/* "2.5 Gb/sec", which strtod() would read by the program's locale. */
	read_line(dir, "rate", text);
	whole = strtoul(text, &end, 10);
	nic->link.speed =
		MIN(SIZE_MAX, (whole * 10 + (*end == '.' ? atoi(end + 1) : 0)) *
				      100000000ULL);
	close(dir);
}

/**
 * fidfd_nic_read() - describe a device; what sysfs lacks stays empty
 * @device: the device
 *
 * Context: Takes no lock.
 * Return: a NIC for fi_close() to free, or NULL for lack of memory.
 */
struct fid_nic *fidfd_nic_read(const struct fidfd_device_find *device)
{
	struct fidfd_nic *nic = nic_dup(&(struct fidfd_nic){
		.nic.fid = { .fclass = FI_CLASS_NIC, .ops = &nic_ops },
		.link.mtu = device->out_mtu,
	});
	char path[PATH_MAX];
	int dir;

	if (!nic)
		return NULL;

	memcpy(nic->device.name, device->out_name, TEXT_LEN);
	if (fidfd_device_is_none(device)) {
		nic->link.state = FI_LINK_UP;
		return &nic->nic;
	}

	fidfd_no_cancel();
	snprintf(path, sizeof(path), "/sys/class/infiniband/%s",
		 device->out_name);
	dir = open(path, O_PATH | O_CLOEXEC);
	if (dir >= 0) {
		read_device(nic, dir);
		read_port(nic, dir, device->out_port);
		close(dir);
	}
	return &nic->nic;
}
