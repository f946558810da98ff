// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The entry point, which libfabric calls when it loads the library; the
 * FI_FIDFD_* variables; and opening the module. Programs go on from here to
 * getinfo.c and fabric.c.
 */
#include <pthread.h>
#include <unistd.h>

#include "provider.h"

#define DEFAULT_CACHE_ENTRIES 1024
#define KEY_FOLD_FACTOR 101

unsigned int fidfd_fork_generation;

struct fi_provider fidfd_provider = {
	.version = FI_VERSION(1, 0),
	.name = FIDFD_NAME,
	.getinfo = fidfd_getinfo,
	.fabric = fidfd_fabric_open,
};

/**
 * fidfd_nosys() - stand in for any call that is not supported
 *
 * Context: Takes no lock.
 * Return: -FI_ENOSYS.
 */
ssize_t fidfd_nosys(void)
{
	return -FI_ENOSYS;
}

static const char *open_advice(int err)
{
	switch (err) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
		return "the kernel module is not loaded; as root, run \"modprobe fidfd\"";
	case EACCES:
	case EPERM:
		return "give it mode 0666 and, in a container, pass the device in";
	default:
		return "check the limits on open files and memory";
	}
}

/**
 * fidfd_module_open() - open the module, and check its ABI version
 * @query: set to the module's features and limits
 *
 * Context: Takes no lock.
 * Return: a new fabric's fd, or a negative errno with advice in the log.
 */
int fidfd_module_open(struct fidfd_query *query)
{
	fidfd_no_cancel();
	int fd = fidfd_open();

	if (fd < 0) {
		fidfd_warn(FI_LOG_FABRIC, "cannot open %s (%s): %s\n",
			   FIDFD_DEVICE_PATH, strerror(-fd), open_advice(-fd));
		return fd;
	}

	*query = FIDFD_ARG(fidfd_query);
	if (fidfd_ioctl(fd, FIDFD_QUERY, query) ||
	    query->out_abi_version != FIDFD_ABI_VERSION) {
		fidfd_warn(
			FI_LOG_FABRIC,
			"the module does not speak ABI %d: install the module and the library from one release\n",
			FIDFD_ABI_VERSION);
		close(fd);
		return -FI_ENODEV;
	}
	return fd;
}

#define FIELD(name) offsetof(struct fidfd_params, name)

/*
 * The FI_FIDFD_* variables that libfabric parses. The bounds come first, and
 * the five that discovery needs last.
 */
static const struct {
	const char *name;
	const char *help;
	enum fi_param_type type;
	size_t offset;
} variables[] = {
	{ "max_unexpected",
	  "Messages that an endpoint holds for receives not yet posted, 1024 to 67108864 (default: 1048576)",
	  FI_PARAM_SIZE_T, FIELD(bounds[0].value) },
	{ "max_unexpected_bytes",
	  "Bytes of their payload, 65536 to 32 GiB (default: 64 MiB)",
	  FI_PARAM_SIZE_T, FIELD(bounds[1].value) },
	{ "max_injected",
	  "Bytes of injected data that wait in an endpoint for slow peers, 65536 to 32 GiB (default: 16 MiB)",
	  FI_PARAM_SIZE_T, FIELD(bounds[2].value) },
	{ "strict_rma",
	  "Serve RMA on an RDM endpoint to no other user, even one in the address vector (default: no)",
	  FI_PARAM_BOOL, FIELD(strict_rma) },
	{ "max_channels",
	  "Queue pairs of an RDM endpoint, or routes of a datagram endpoint, at which an idle one is reclaimed (default: the module's)",
	  FI_PARAM_SIZE_T, FIELD(max_channels) },
	{ "cache_entries",
	  "Most entries in a domain's pin cache; 0 turns it off (default: 1024)",
	  FI_PARAM_SIZE_T, FIELD(cache_entries) },
	{ "cache_bytes",
	  "Most bytes in a domain's pin cache (default: 0, only the lock limit)",
	  FI_PARAM_SIZE_T, FIELD(cache_bytes) },
	{ "tos",
	  "IP traffic class, 0 to 255, of endpoints whose tclass names no DSCP (default: the site's)",
	  FI_PARAM_INT, FIELD(tos) },
	{ "strict_size",
	  "Refuse posts beyond tx_attr.size and rx_attr.size (default: no)",
	  FI_PARAM_BOOL, FIELD(strict_size) },
	{ "peer_timeout",
	  "Seconds for which a silent or late peer is waited for, 1 to 3600 (default: the module's)",
	  FI_PARAM_STRING, FIELD(peer_timeout) },
	{ "eager_limit",
	  "Longest message or write that a device carries without a rendezvous, from 16384 to 262144 bytes (default: chosen from the round trip)",
	  FI_PARAM_STRING, FIELD(eager_limit) },
	{ "rma",
	  "hardware: pin and register regions, so that the adapter serves reads and writes (default: software)",
	  FI_PARAM_STRING, FIELD(rma_name) },
	{ "protocol",
	  "Of MSG endpoints. verbs: that of the verbs provider; both: our own, but listeners take verbs peers too (default: fidfd)",
	  FI_PARAM_STRING, FIELD(protocol_name) },
	{ "rails",
	  "Devices to which connections move when a link fails: dev1,dev2 or all (default: the module's)",
	  FI_PARAM_STRING, FIELD(rails) },
	{ "local",
	  "Reach peers on this node without the RDMA device (default: yes)",
	  FI_PARAM_BOOL, FIELD(local) },
	{ "one_node",
	  "The whole job is on this node: offer only the domain \"local\", even to hints with FI_REMOTE_COMM. auto: only if there is no device, and no launcher tells of other nodes (default: no)",
	  FI_PARAM_STRING, FIELD(one_node_name) },
};

#define FIRST_FOR_DISCOVERY (ARRAY_SIZE(variables) - 5)

static void read_variables(struct fidfd_params *params, size_t first,
			   size_t end)
{
	/* libfabric logs what it reads. */
	fidfd_no_cancel();

	for (size_t i = first; i < end; i++) {
		void *value = (void *)params + variables[i].offset;

		if (!fi_param_get(&fidfd_provider, variables[i].name, value) &&
		    i < FIDFD_BOUNDS)
			params->bounds[i].name = variables[i].name;
	}
}

/*
 * libfabric is not told of this variable, since it logs the values of those
 * that it knows, and "fi_info -e" prints them.
 *
 * Text beyond the module's limit is folded into the key. The factor is odd, so
 * a change to any one character changes the key.
 */
static void read_auth_key(struct fidfd_auth_key *key)
{
	const char *text = getenv("FI_FIDFD_AUTH_KEY");

	if (!text)
		return;
	if (!*text)
		fidfd_warn(FI_LOG_CORE,
			   "FI_FIDFD_AUTH_KEY is empty: ignored\n");

	key->len = MIN(strlen(text), sizeof(key->bytes));
	for (size_t i = 0; text[i]; i++) {
		uint8_t *byte = &key->bytes[i % sizeof(key->bytes)];

		*byte = *byte * KEY_FOLD_FACTOR + text[i];
	}
}

/* Returns the index of a variable's @text among @names, the first being the default. */
static int read_choice(const char *variable, const char *text,
		       const char *const *names)
{
	if (!text || !*text)
		return 0;
	for (int i = 0; names[i]; i++)
		if (!strcasecmp(text, names[i]))
			return i;
	fidfd_warn(FI_LOG_CORE,
		   "FI_FIDFD_%s has an unknown value: see \"fi_info -e\"\n",
		   variable);
	return -FI_EINVAL;
}

static long launcher_number(const char *name)
{
	return atol(getenv(name) ?: "0");
}

/* From what Open MPI's, MPICH's and Slurm's launchers tell a rank. */
static bool job_spans_nodes(void)
{
	static const char *const sizes[][2] = {
		{ "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE" },
		{ "PMI_SIZE", "MPI_LOCALNRANKS" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		if (launcher_number(sizes[i][1]))
			return launcher_number(sizes[i][0]) >
			       launcher_number(sizes[i][1]);
	return launcher_number("SLURM_STEP_NUM_NODES") > 1;
}

static int read_one_node(struct fidfd_params *params)
{
	/* Of libfabric's words for a boolean, the true ones have odd places. */
	static const char *const names[] = { "0",     "1",    "no",  "yes",
					     "false", "true", "off", "on",
					     "auto",  NULL };
	int choice = read_choice("ONE_NODE", params->one_node_name, names);
	bool automatic = choice == ARRAY_SIZE(names) - 2;

	if (choice < 0)
		return choice;
	params->several_nodes = automatic && job_spans_nodes();
	params->one_node_if_no_device = automatic && !params->several_nodes;
	params->one_node = choice % 2;
	if (params->one_node && !params->local) {
		fidfd_warn(FI_LOG_CORE,
			   "FI_FIDFD_ONE_NODE is ignored: " FIDFD_LOCAL_OFF
			   "\n");
		params->one_node = false;
	}
	return 0;
}

static int read_choices(struct fidfd_params *params,
			const struct fidfd_query *query)
{
	static const char *const rmas[] = { "software", "hardware", NULL };
	static const char *const protocols[] = { "fidfd", "verbs", "both",
						 NULL };
	int rma = read_choice("RMA", params->rma_name, rmas);
	int protocol =
		read_choice("PROTOCOL", params->protocol_name, protocols);

	if (rma < 0 || protocol < 0)
		return -FI_EINVAL;
	if ((rma && !(query->out_features & FIDFD_FEAT_PINNED)) ||
	    (protocol && !(query->out_features & FIDFD_FEAT_VERBS))) {
		fidfd_warn(
			FI_LOG_CORE,
			"the module is too old for FI_FIDFD_RMA and FI_FIDFD_PROTOCOL\n");
		return -FI_ENOSYS;
	}
	params->hardware_rma = rma;
	params->protocol = protocol;
	return 0;
}

/**
 * fidfd_params_read_early() - read the variables that discovery needs
 * @params: local, one_node, rails, hardware_rma and protocol are filled in
 * @query: the module's features, which may rule the first two out
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno with the reason in the log.
 */
int fidfd_params_read_early(struct fidfd_params *params,
			    const struct fidfd_query *query)
{
	params->local = true;
	params->one_node_name = NULL;
	params->rails = NULL;
	params->rma_name = NULL;
	params->protocol_name = NULL;
	read_variables(params, FIRST_FOR_DISCOVERY, ARRAY_SIZE(variables));

	if (!(query->out_features & FIDFD_FEAT_LOCAL))
		params->local = false;
	return read_one_node(params) ?: read_choices(params, query);
}

/**
 * fidfd_params_read() - read all FI_FIDFD_* variables
 * @params: filled in
 * @query: the module's features
 *
 * Context: Takes no lock.
 * Return: as fidfd_params_read_early().
 */
int fidfd_params_read(struct fidfd_params *params,
		      const struct fidfd_query *query)
{
	*params = (struct fidfd_params){
		.cache_entries = DEFAULT_CACHE_ENTRIES,
		.tos = -1,
	};
	read_variables(params, 0, FIRST_FOR_DISCOVERY);
	read_auth_key(&params->auth_key);

	if (params->tos > UINT8_MAX) {
		fidfd_warn(FI_LOG_CORE, "FI_FIDFD_TOS is above 255: ignored\n");
		params->tos = -1;
	}
	return fidfd_params_read_early(params, query);
}

/*
 * By default libfabric lists ofi_rxm and ofi_rxd, layered on a provider, ahead
 * of the provider itself, and programs take the first. Turn that off. A
 * prov_name hint can still ask for a layer, but FI_PROVIDER cannot, so leave it
 * on if that variable names one.
 */
static void forbid_layering(void)
{
	const char *named = getenv("FI_PROVIDER");
	struct compat_provider_context context = {
		.disable_layering = !named ||
				    !strcasestr(named, FIDFD_NAME ";ofi_"),
	};

	memcpy(&fidfd_provider.context, &context, sizeof(context));
}

static void note_fork(void)
{
	fidfd_fork_generation++;
}

FI_EXT_INI
{
	if (pthread_atfork(NULL, NULL, note_fork) ||
	    fidfd_pep_register_atfork())
		return NULL;

	fidfd_provider.fi_version = MIN(fi_version(), FIDFD_NEWEST_API);
	forbid_layering();
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		fi_param_define(&fidfd_provider, variables[i].name,
				variables[i].type, "%s", variables[i].help);
	return &fidfd_provider;
}
