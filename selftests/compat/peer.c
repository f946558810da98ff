// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Starting and reaching the peers. libfabric takes seconds to start in a guest,
 * so each peer does that once, and forks for every test.
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "peer.h"

#define FIRST_PORT 4710
#define PEER_COUNT 3

enum request {
	REQUEST_TEST,
	REQUEST_EXIT,
};

static const struct versions peers[PEER_COUNT] = {
	{ .released_library = true },
	{ .released_module = true },
	{ .released_library = true, .released_module = true },
};

static pid_t starter;

static const char *build_dir(bool released)
{
	return test_env(released ? "RELEASE" : "BUILD");
}

static int port_of(struct versions versions)
{
	return FIRST_PORT + versions.released_library +
	       2 * versions.released_module;
}

static struct sockaddr_in address(const char *ipv4, int port)
{
	struct sockaddr_in sin = { AF_INET, htons(port), {}, {} };

	CHECK_EQ(1, inet_pton(AF_INET, ipv4, &sin.sin_addr));
	return sin;
}

/* Barriers are single bytes, which must not wait for more. */
static int open_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

	CHECK(fd >= 0);
	CHECK(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	CHECK(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	return fd;
}

static void send_request(struct child *link, struct versions versions,
			 enum request request)
{
	const char *host = versions.released_module ? "PEER_ADDR" : "ADDR";
	struct sockaddr_in sin = address(test_env(host), port_of(versions));

	link->fd = open_socket();
	WAIT_UNTIL(!connect(link->fd, (void *)&sin, sizeof(sin)));
	child_send(link, &request, sizeof(request));
}

void peer_connect(struct child *link, struct versions versions)
{
	send_request(link, versions, REQUEST_TEST);
}

static void peers_stop(void)
{
	struct child link;

	for (int i = 0; i < PEER_COUNT && getpid() == starter; i++)
		send_request(&link, peers[i], REQUEST_EXIT);
}

void peers_start(void)
{
	char program[PATH_MAX];

	CHECK(realpath("/proc/self/exe", program));
	for (int i = 0; i < PEER_COUNT; i++)
		CHECK_EQ(0, shell("%s env FI_PROVIDER_PATH=%s/lib %s peer %d &",
				  peers[i].released_module ? "on-peer" : "",
				  build_dir(peers[i].released_library), program,
				  port_of(peers[i])));
	starter = getpid();
	CHECK(!atexit(peers_stop));
}

int peer_main(const char *port, void (*serve)(struct child *link))
{
	struct sockaddr_in sin = address(test_env("ADDR"), atoi(port));
	int listener = open_socket();
	enum request request;
	struct child link;

	signal(SIGCHLD, SIG_IGN);
	CHECK(!bind(listener, (void *)&sin, sizeof(sin)));
	CHECK(!listen(listener, 1));
	for (;;) {
		link.fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		child_recv(&link, &request, sizeof(request));
		if (request == REQUEST_EXIT)
			return 0;
		if (!fork()) {
			close(listener);
			serve(&link);
			child_exit();
		}
		close(link.fd);
	}
}

static void expect_library(struct node *node, bool released)
{
	char path[PATH_MAX], wanted[PATH_MAX], seen[PATH_MAX];
	Dl_info info;

	snprintf(path, sizeof(path), "%s/lib/libfidfd-fi.so",
		 build_dir(released));
	CHECK(dladdr(node->fabric->ops, &info));
	CHECK(realpath(path, wanted) && realpath(info.dli_fname, seen));
	if (strcmp(wanted, seen))
		FAIL("the provider is %s, not %s", seen, wanted);
}

/* Unlike the version, the build ID tells any two modules apart. */
static void expect_module(bool released)
{
	int fd = open("/sys/module/fidfd/notes/.note.gnu.build-id", O_RDONLY);
	char note[64], path[PATH_MAX];
	ssize_t len = read(fd, note, sizeof(note));
	struct utsname kernel;
	struct stat file;
	void *image;

	CHECK(len > 0 && !close(fd) && !uname(&kernel));
	if (released)
		snprintf(path, sizeof(path), "%s/kernel-%s/fidfd.ko",
			 build_dir(true), kernel.release);
	else
		snprintf(path, sizeof(path), "%s", test_env("MODULE"));
	fd = open(path, O_RDONLY);
	CHECK(fd >= 0 && !fstat(fd, &file));
	image = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	CHECK(image != MAP_FAILED);
	if (!memmem(image, file.st_size, note, len))
		FAIL("the module of %s is not %s", kernel.nodename, path);
	CHECK(!munmap(image, file.st_size) && !close(fd));
}

void expect_versions(struct node *node, struct versions versions)
{
	expect_library(node, versions.released_library);
	expect_module(versions.released_module);
}
