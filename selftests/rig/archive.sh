# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Unpacking Debian's packages, of any suite or architecture, without installing them.

# open_archive DIR ARCH [SUITE...]: get package lists of our own into DIR, since the
# host's may name a release that is withdrawn. Without a suite they are the host's
# suites. Others come from the host's mirror.
open_archive() {
	local dir=$1 arch=$2 mirror suite

	shift 2
	apt=(-qq -o Dir::State::Lists="$dir/lists" -o Dir::Cache="$dir"
		-o APT::Architecture="$arch" -o APT::Architectures="$arch"
		-o Dir::State::status=/dev/null
		-o APT::Sandbox::User=root -o Debug::NoLocking=1)
	mkdir -p "$dir/lists/partial" "$dir/archives/partial"
	if (($#)); then
		# shellcheck disable=SC2016
		mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
			'Release: bookworm' | sed -n 1p)
		for suite; do
			echo "deb $mirror $suite main"
		done >"$dir/sources.list"
		apt+=(-o Dir::Etc::SourceList="$dir/sources.list"
			-o Dir::Etc::SourceParts="$dir/archives/partial")
	fi
	apt-get "${apt[@]}" update >&2
	archives=$dir/archives
}

# dependencies PACKAGE PATTERN: print those whose names begin with the pattern.
dependencies() {
	apt-cache "${apt[@]}" depends "$1" | grep -oP "Depends: \K$2.*"
}

# download PACKAGE...: into the current directory.
download() {
	apt-get "${apt[@]}" download "$@" >&2
}

# unpack_system ROOT PACKAGE...: those, and all that they depend on.
unpack_system() {
	local root=$1 deb name

	shift
	apt-get "${apt[@]}" --download-only --no-install-recommends install "$@" >&2
	for name in bin sbin lib lib64; do
		mkdir -p "$root/usr/$name"
		ln -s "usr/$name" "$root/$name"
	done
	for deb in "$archives"/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x -C "$root" --keep-directory-symlink
	done
}
