// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Usage: mpi_check [threads] [messages] [unexpected] [windows] [own-windows]
 *                  [shared-windows] [pairs] [peers] [direct] [soak]
 *
 * Checks the results of MPI calls on two or more ranks. An MPI library that
 * cannot use fidfd may quietly use something else, so a check passes only if
 * fidfd's own counters moved on every rank as well.
 *
 * "threads" asks for MPI_THREAD_MULTIPLE. "shared-windows" checks only the results of
 * "windows", since the ranks of one node may share those and need no transport.
 * "pairs" prints the transport that carries each rank's messages to each other
 * rank, and "peers" prints what the fidfd command says of each rank's peers.
 * "direct" prints how many reads and writes each rank has posted to pinned regions.
 * "soak" goes on exchanging for as long as rank 0 finds the file SOAK_FILE.
 */
#include <glob.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define WORLD MPI_COMM_WORLD
#define LARGE (1 << 20)
#define WORDS (LARGE / 8 / 4)
#define ROUNDS 8
#define MANY_SMALL 20001
#define MANY_BLOCKS 300
#define BLOCK_WORDS (8192 / 8)
#define PAIR_BYTES 4096
#define SOAK_FILE "/tmp/fidfd-soak"

#define expect(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

static int rank, ranks, next, previous;
static char host[MPI_MAX_PROCESSOR_NAME];
static uint64_t out[LARGE / 8], in[LARGE / 8];

/* WORDS words on each rank. */
static MPI_Win window;
static uint64_t *exposed;
static bool own_memory; /* from MPI_Win_create() */

static void fail(int line, const char *what)
{
	fprintf(stderr, "rank %d, line %d: expected %s\n", rank, line, what);
	MPI_Abort(WORLD, 1);
}

static uint64_t word(int owner, int index)
{
	return (owner + 1) * 0x9e3779b97f4a7c15ULL + index * 0x10001ULL;
}

static void fill(uint64_t *words, int count, int owner)
{
	for (int i = 0; i < count; i++)
		words[i] = word(owner, i);
}

static bool filled(const uint64_t *words, int count, int owner)
{
	for (int i = 0; i < count; i++)
		if (words[i] != word(owner, i))
			return false;
	return true;
}

static int words_in(const MPI_Status *status)
{
	int count;

	MPI_Get_count(status, MPI_UINT64_T, &count);
	return count;
}

/* The sum of one fdinfo field over all of this process's fds. */
static uint64_t fidfd_count(const char *field)
{
	size_t length = strlen(field);
	uint64_t sum = 0;
	char line[256];
	glob_t fds;

	expect(!glob("/proc/self/fdinfo/*", GLOB_NOSORT, NULL, &fds));
	for (size_t i = 0; i < fds.gl_pathc; i++) {
		FILE *info = fopen(fds.gl_pathv[i], "r");

		if (!info)
			continue;
		while (fgets(line, sizeof(line), info))
			if (!strncmp(line, field, length) &&
			    line[length] == ':')
				sum += strtoull(line + length + 1, NULL, 10);
		fclose(info);
	}
	globfree(&fds);
	return sum;
}

static void check_sizes(void)
{
	static const int counts[] = { 0, 1, 511, 513, 2048, 2049, LARGE / 8 };
	MPI_Status status;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		fill(out, counts[i], rank + i);
		MPI_Sendrecv(out, counts[i], MPI_UINT64_T, next, i, in,
			     ARRAY_SIZE(in), MPI_UINT64_T, previous, i, WORLD,
			     &status);
		expect(words_in(&status) == counts[i]);
		expect(filled(in, counts[i], previous + i));
	}
}

/* Every other message is large, and all have arrived before any receive. */
static void check_tags_in_reverse(void)
{
	MPI_Request sends[ROUNDS];
	const int part = 4096;

	for (int tag = 0; tag < ROUNDS; tag++) {
		fill(out + tag * part, part, rank + tag);
		MPI_Isend(out + tag * part, tag % 2 ? part : 1, MPI_UINT64_T,
			  next, tag, WORLD, &sends[tag]);
	}
	MPI_Barrier(WORLD);
	for (int tag = ROUNDS - 1; tag >= 0; tag--) {
		MPI_Recv(in, part, MPI_UINT64_T, previous, tag, WORLD,
			 MPI_STATUS_IGNORE);
		expect(filled(in, tag % 2 ? part : 1, previous + tag));
	}
	for (int tag = 0; tag < ROUNDS; tag++)
		MPI_Wait(&sends[tag], MPI_STATUS_IGNORE);
}

/* All send to all; each sender's messages must come in its order. */
static void check_wildcards(void)
{
	MPI_Request *sends = calloc(ranks * ROUNDS, sizeof(*sends));
	int *seen = calloc(ranks, sizeof(*seen));
	MPI_Status status;

	expect(sends && seen);
	fill(out, ROUNDS, rank);
	for (int i = 0; i < ranks * ROUNDS; i++)
		MPI_Isend(&out[i / ranks], 1, MPI_UINT64_T, i % ranks,
			  i / ranks, WORLD, &sends[i]);
	for (int i = 0; i < ranks * ROUNDS; i++) {
		MPI_Recv(in, 1, MPI_UINT64_T, MPI_ANY_SOURCE, MPI_ANY_TAG,
			 WORLD, &status);
		expect(status.MPI_TAG == seen[status.MPI_SOURCE]);
		expect(in[0] == word(status.MPI_SOURCE, status.MPI_TAG));
		seen[status.MPI_SOURCE]++;
	}
	for (int i = 0; i < ranks * ROUNDS; i++)
		MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
	free(sends);
	free(seen);
}

static void check_probes(void)
{
	MPI_Request small, large;
	MPI_Message claimed;
	MPI_Status status;
	int found;

	fill(out, WORDS, rank);
	MPI_Isend(out, 3, MPI_UINT64_T, next, 1, WORLD, &small);
	MPI_Isend(out, WORDS, MPI_UINT64_T, next, 2, WORLD, &large);

	MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
	expect(status.MPI_SOURCE == previous && status.MPI_TAG == 1);
	expect(words_in(&status) == 3);

	MPI_Mprobe(previous, 2, WORLD, &claimed, &status);
	expect(words_in(&status) == WORDS);
	MPI_Iprobe(previous, 2, WORLD, &found, &status);
	expect(!found);
	MPI_Mrecv(in, WORDS, MPI_UINT64_T, &claimed, &status);
	expect(filled(in, WORDS, previous));

	memset(in, 0, 3 * sizeof(*in));
	MPI_Recv(in, 3, MPI_UINT64_T, previous, 1, WORLD, &status);
	expect(filled(in, 3, previous));
	MPI_Wait(&small, &status);
	MPI_Wait(&large, &status);
}

/* Not MPI_Barrier(), which Intel MPI keeps in shared memory within a node. */
static void meet_neighbours(void)
{
	MPI_Sendrecv(NULL, 0, MPI_BYTE, next, 1, NULL, 0, MPI_BYTE, previous, 1,
		     WORLD, MPI_STATUS_IGNORE);
	MPI_Sendrecv(NULL, 0, MPI_BYTE, previous, 2, NULL, 0, MPI_BYTE, next, 2,
		     WORLD, MPI_STATUS_IGNORE);
}

static void check_synchronous(void)
{
	MPI_Request send;
	int done;

	fill(out, 1, rank);
	MPI_Issend(out, 1, MPI_UINT64_T, next, 0, WORLD, &send);
	meet_neighbours();
	MPI_Test(&send, &done, MPI_STATUS_IGNORE);
	expect(!done);
	meet_neighbours();

	MPI_Recv(in, 1, MPI_UINT64_T, previous, 0, WORLD, MPI_STATUS_IGNORE);
	expect(filled(in, 1, previous));
	MPI_Wait(&send, MPI_STATUS_IGNORE);
}

/* The cancelled receive must leave the next message to its successor. */
static void check_cancel(void)
{
	MPI_Request receive;
	MPI_Status status;
	int cancelled;

	in[1] = 0;
	MPI_Irecv(&in[1], 1, MPI_UINT64_T, previous, 0, WORLD, &receive);
	MPI_Cancel(&receive);
	MPI_Wait(&receive, &status);
	MPI_Test_cancelled(&status, &cancelled);
	expect(cancelled);
	meet_neighbours();

	fill(out, 1, rank + 1);
	MPI_Sendrecv(out, 1, MPI_UINT64_T, next, 0, in, 1, MPI_UINT64_T,
		     previous, 0, WORLD, &status);
	expect(filled(in, 1, previous + 1) && !in[1]);
}

static uint64_t sum_over_ranks(int index)
{
	uint64_t sum = 0;

	for (int owner = 0; owner < ranks; owner++)
		sum += word(owner, index);
	return sum;
}

static void check_collectives(void)
{
	int part = WORDS / ranks;

	fill(in, WORDS, rank);
	MPI_Bcast(in, WORDS, MPI_UINT64_T, ranks - 1, WORLD);
	expect(filled(in, WORDS, ranks - 1));

	fill(out, WORDS, rank);
	MPI_Allreduce(out, in, WORDS, MPI_UINT64_T, MPI_SUM, WORLD);
	for (int i = 0; i < WORDS; i++)
		expect(in[i] == sum_over_ranks(i));

	MPI_Alltoall(out, part, MPI_UINT64_T, in, part, MPI_UINT64_T, WORLD);
	for (int i = 0; i < part * ranks; i++)
		expect(in[i] == word(i / part, rank * part + i % part));

	MPI_Allgather(out, 1, MPI_UINT64_T, in, 1, MPI_UINT64_T, WORLD);
	for (int i = 0; i < ranks; i++)
		expect(in[i] == word(i, 0));
}

/* Each rank has a neighbour's messages to hold, and asks for the last first. */
static void check_last_first(void)
{
	MPI_Request *sends = calloc(MANY_SMALL, sizeof(*sends));
	int *numbers = (int *)out, number;

	expect(sends);
	for (int i = 0; i < MANY_SMALL; i++) {
		numbers[i] = i * ranks + rank;
		MPI_Isend(&numbers[i], 1, MPI_INT, next, i == MANY_SMALL - 1,
			  WORLD, &sends[i]);
	}
	MPI_Recv(&number, 1, MPI_INT, previous, 1, WORLD, MPI_STATUS_IGNORE);
	expect(number == (MANY_SMALL - 1) * ranks + previous);
	for (int i = 0; i < MANY_SMALL - 1; i++) {
		MPI_Recv(&number, 1, MPI_INT, previous, 0, WORLD,
			 MPI_STATUS_IGNORE);
		expect(number == i * ranks + previous);
	}
	for (int i = 0; i < MANY_SMALL; i++)
		MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
	free(sends);
}

/* MPI does not promise the buffering that this needs, but programs rely on it. */
static void check_sends_before_receives(void)
{
	for (int i = 0; i < MANY_BLOCKS; i++) {
		fill(out, BLOCK_WORDS, rank + i);
		MPI_Send(out, BLOCK_WORDS, MPI_UINT64_T, next, 0, WORLD);
	}
	for (int i = 0; i < MANY_BLOCKS; i++) {
		MPI_Recv(in, BLOCK_WORDS, MPI_UINT64_T, previous, 0, WORLD,
			 MPI_STATUS_IGNORE);
		expect(filled(in, BLOCK_WORDS, previous + i));
	}
}

/* Makes every rank's stores and finished RMA visible to all. */
static void synchronize(void)
{
	MPI_Win_flush_all(window);
	MPI_Win_sync(window);
	MPI_Barrier(WORLD);
	MPI_Win_sync(window);
}

static void clear_window(void)
{
	memset(exposed, 0, WORDS * sizeof(*exposed));
	synchronize();
}

static void check_put(void)
{
	clear_window();
	fill(out, WORDS, rank);
	MPI_Put(out, 1, MPI_UINT64_T, next, 0, 1, MPI_UINT64_T, window);
	MPI_Put(out + 1, WORDS - 2, MPI_UINT64_T, next, 1, WORDS - 2,
		MPI_UINT64_T, window);
	synchronize();
	expect(filled(exposed, WORDS - 1, previous) && !exposed[WORDS - 1]);
}

static void check_get(void)
{
	fill(exposed, WORDS, rank + ranks);
	synchronize();
	MPI_Get(in, 1, MPI_UINT64_T, next, 0, 1, MPI_UINT64_T, window);
	MPI_Get(in + 1, WORDS - 1, MPI_UINT64_T, next, 1, WORDS - 1,
		MPI_UINT64_T, window);
	synchronize();
	expect(filled(in, WORDS, next + ranks));
}

static void check_accumulate(void)
{
	const int count = 16;

	clear_window();
	fill(out, count, rank);
	for (int i = 0; i < ranks * ROUNDS; i++)
		MPI_Accumulate(out, count, MPI_UINT64_T, i % ranks, 0, count,
			       MPI_UINT64_T, MPI_SUM, window);
	synchronize();
	for (int i = 0; i < count; i++)
		expect(exposed[i] == ROUNDS * sum_over_ranks(i));
	expect(!exposed[count]);
}

/* Adds one to the first word of @target, and returns what it replaced. */
static uint64_t take_ticket(int target)
{
	uint64_t guess, wanted, found = 0;

	do {
		guess = found;
		wanted = guess + 1;
		MPI_Compare_and_swap(&wanted, &guess, &found, MPI_UINT64_T,
				     target, 0, window);
		MPI_Win_flush(target, window);
	} while (found != guess);
	return found;
}

/*
 * All ranks draw from each other's counters: no ticket may come twice. On a
 * single node, Open MPI 4.1 crashes if a rank draws from its own.
 */
static void check_compare_and_swap(void)
{
	int tickets = own_memory ? ranks - 1 : ranks;

	clear_window();
	memset(out, 0, ranks * tickets * sizeof(*out));
	for (int target = 0; target < ranks; target++) {
		uint64_t ticket;

		if (own_memory && target == rank)
			continue;
		ticket = take_ticket(target);
		expect(ticket < (uint64_t)tickets);
		out[target * tickets + ticket]++;
	}
	synchronize();
	expect(exposed[0] == (uint64_t)tickets);
	MPI_Allreduce(out, in, ranks * tickets, MPI_UINT64_T, MPI_SUM, WORLD);
	for (int i = 0; i < ranks * tickets; i++)
		expect(in[i] == 1);
}

/* On each rank, the fdinfo field @proof must grow by @least or more. */
struct check {
	const char *name;
	void (*run)(void);
	const char *proof;
	uint64_t least;
};

static const struct check message_checks[] = {
	{ "point-to-point", check_sizes, "fidfd-received", 7 },
	{ "reversed tags", check_tags_in_reverse, "fidfd-received", ROUNDS },
	{ "wildcards", check_wildcards, "fidfd-received", ROUNDS },
	{ "probes", check_probes, "fidfd-received", 2 },
	{ "synchronous send", check_synchronous, "fidfd-received", 3 },
	{ "cancel", check_cancel, "fidfd-received", 2 },
	{ "collectives", check_collectives, "fidfd-received-bytes", WORDS },
	{}
};

static const struct check unexpected_checks[] = {
	{ "sends before receives", check_sends_before_receives,
	  "fidfd-received", MANY_BLOCKS },
	{ "last first", check_last_first, "fidfd-received", MANY_SMALL },
	{}
};

static const struct check window_checks[] = {
	{ "put", check_put, "fidfd-rma", 2 },
	{ "get", check_get, "fidfd-rma", 2 },
	{ "accumulate", check_accumulate, "fidfd-rma", ROUNDS },
	{ "compare-and-swap", check_compare_and_swap, "fidfd-rma", 1 },
	{}
};

static bool run_checks(const struct check *check)
{
	bool passed = true;

	for (; check->name; check++) {
		uint64_t growth = -fidfd_count(check->proof), least;

		MPI_Barrier(WORLD);
		check->run();
		growth += fidfd_count(check->proof);
		MPI_Allreduce(&growth, &least, 1, MPI_UINT64_T, MPI_MIN, WORLD);
		passed &= least >= check->least;
		if (!rank)
			printf("%s: %s, %s rose by %llu or more on each rank\n",
			       check->name,
			       least >= check->least ? "ok" : "NOT OVER FIDFD",
			       check->proof, (unsigned long long)least);
	}
	return passed;
}

static bool run_unproven(const struct check *check)
{
	for (; check->name; check++)
		check->run();
	if (!rank)
		puts("allocated windows: ok");
	return true;
}

static bool run_window_checks(bool own, bool (*run)(const struct check *check))
{
	static uint64_t memory[WORDS];
	MPI_Info hints;
	bool passed;

	/* Without these hints MPICH turns atomics into messages. */
	MPI_Info_create(&hints);
	MPI_Info_set(hints, "accumulate_ops", "same_op");
	MPI_Info_set(hints, "disable_shm_accumulate", "true");
	own_memory = own;
	exposed = memory;
	if (own)
		MPI_Win_create(memory, sizeof(memory), sizeof(*memory), hints,
			       WORLD, &window);
	else
		MPI_Win_allocate(sizeof(memory), sizeof(*memory), hints, WORLD,
				 &exposed, &window);
	MPI_Info_free(&hints);

	MPI_Win_lock_all(0, window);
	passed = run(window_checks);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	return passed;
}

/* The other counter may move a little, for a barrier that others have reached. */
static const char *transport_to(int peer)
{
	uint64_t local = -fidfd_count("fidfd-local-bytes");
	uint64_t device = -fidfd_count("fidfd-device-bytes");

	for (int i = 0; i < ROUNDS; i++)
		MPI_Ssend(out, PAIR_BYTES, MPI_BYTE, peer, 0, WORLD);
	local += fidfd_count("fidfd-local-bytes");
	device += fidfd_count("fidfd-device-bytes");

	if (local >= ROUNDS * PAIR_BYTES && device < PAIR_BYTES)
		return "local";
	if (device >= ROUNDS * PAIR_BYTES && local < PAIR_BYTES)
		return "device";
	return "UNKNOWN";
}

/* One rank sends at a time, since the counters are sums over all its peers. */
static void print_pairs(void)
{
	char(*hosts)[sizeof(host)] = calloc(ranks, sizeof(host));

	expect(hosts);
	MPI_Allgather(host, sizeof(host), MPI_CHAR, hosts, sizeof(host),
		      MPI_CHAR, WORLD);
	for (int sender = 0; sender < ranks; sender++) {
		MPI_Barrier(WORLD);
		for (int i = 0; rank != sender && i < ROUNDS; i++)
			MPI_Recv(in, PAIR_BYTES, MPI_BYTE, sender, 0, WORLD,
				 MPI_STATUS_IGNORE);
		for (int peer = 0; rank == sender && peer < ranks; peer++)
			if (peer != rank)
				printf("pair %d on %s to %d on %s: %s\n", rank,
				       host, peer, hosts[peer],
				       transport_to(peer));
	}
	free(hosts);
}

/* The barriers keep every rank's endpoint open meanwhile. */
static void print_peers(void)
{
	char command[64], json[BUFSIZ / 2];
	FILE *show;

	snprintf(command, sizeof(command), "fidfd show peers --json --pid %d",
		 getpid());
	MPI_Barrier(WORLD);
	show = popen(command, "r");
	expect(show && fgets(json, sizeof(json), show));
	expect(!pclose(show));
	printf("peers on %s: %s", host, json);
	MPI_Barrier(WORLD);
}

static void introduce(void)
{
	struct rlimit limit;
	int length;

	MPI_Get_processor_name(host, &length);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	printf("rank %d of %d on %s: uid %u, lock limit %llu KiB\n", rank,
	       ranks, host, getuid(),
	       (unsigned long long)limit.rlim_cur / 1024);
}

static void soak(void)
{
	int more = true;

	for (long round = 0; more; round++) {
		long sum;

		check_sizes();
		check_tags_in_reverse();
		MPI_Allreduce(&round, &sum, 1, MPI_LONG, MPI_SUM, WORLD);
		expect(sum == round * ranks);
		if (!rank && round == 1)
			puts("soaking");
		more = !access(SOAK_FILE, F_OK);
		MPI_Bcast(&more, 1, MPI_INT, 0, WORLD);
	}
	printf("rank %d has had %lu failovers\n", rank,
	       fidfd_count("fidfd-failovers"));
}

int main(int argc, char **argv)
{
	static char line[BUFSIZ]; /* or MPICH mixes the ranks' lines */
	bool threads = argc > 1 && !strcmp(argv[1], "threads"), passed = true;
	int wanted = threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, level;

	MPI_Init_thread(&argc, &argv, wanted, &level);
	expect(level >= wanted);
	setvbuf(stdout, line, _IOLBF, sizeof(line));
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	expect(ranks >= 2 && ranks * ranks <= WORDS);
	next = (rank + 1) % ranks;
	previous = (rank + ranks - 1) % ranks;
	introduce();

	if (argc == 1)
		passed = run_checks(message_checks);
	for (int i = 1 + threads; i < argc; i++) {
		if (!strcmp(argv[i], "messages"))
			passed &= run_checks(message_checks);
		else if (!strcmp(argv[i], "unexpected"))
			passed &= run_checks(unexpected_checks);
		else if (!strcmp(argv[i], "windows"))
			passed &= run_window_checks(false, run_checks);
		else if (!strcmp(argv[i], "shared-windows"))
			passed &= run_window_checks(false, run_unproven);
		else if (!strcmp(argv[i], "own-windows"))
			passed &= run_window_checks(true, run_checks);
		else if (!strcmp(argv[i], "pairs"))
			print_pairs();
		else if (!strcmp(argv[i], "peers"))
			print_peers();
		else if (!strcmp(argv[i], "direct"))
			printf("rank %d has had %lu direct operations\n", rank,
			       fidfd_count("fidfd-rma-direct"));
		else if (!strcmp(argv[i], "soak"))
			soak();
		else
			fail(__LINE__, "the name of a group of checks");
	}
	MPI_Finalize();
	return !passed;
}
