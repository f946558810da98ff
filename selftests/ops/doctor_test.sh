#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Break each thing that "fidfd doctor" checks, and see it name that thing.
# shellcheck source=selftests/common/tap.sh disable=SC2317,SC2016
. "$(dirname "$0")/../common/tap.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
release=$(uname -r)
nobody=selftests/mpi/as-nobody

# diagnosed RESULT CHECK PATTERN: the first thing that is wrong, and its cure.
diagnosed() {
	local first

	first=$(grep -m1 -A1 -E '^(failed|warning)' <<<"$output")
	[[ $first =~ ^$1\ +$2\ .*cure: && $first =~ $3 ]] &&
		[[ $status == 1 || $1 == warning ]] && return
	show_output
	return 1
}

# isolated SETUP [ARGUMENT...]: the doctor, after SETUP in mounts of its own.
# The module is "installed" there only if SETUP says so.
isolated() {
	capture unshare -m bash -ec "$(declare -f install_modules)
		scratch=$scratch release=$release
		$1
		exec fidfd doctor \"\$@\"" - "${@:2}"
}

# install_modules FOLDER: ours, and ib_core in FOLDER.
install_modules() {
	local tree=$scratch/modules-${1//\//-}

	if [[ ! -d $tree ]]; then
		mkdir -p "$tree"/{extra,"$1"}
		cp "$FIDFD_TEST_MODULE" "$tree/extra/fidfd.ko"
		cp "$(modinfo -n ib_core)" "$tree/$1"
	fi
	mount --bind "$tree" "/lib/modules/$release"
	[[ -e $tree/modules.dep ]] || depmod 2>/dev/null
}

# A second fault, later in the order, spares the transfers.
quick='export FI_PROVIDER=udp'

a_healthy_node_passes_for_any_user() {
	capture "$nobody" fidfd doctor -j
	((status == 0)) && python3 -c 'import json, sys
checks = {each["check"]: each["result"] for each in json.load(sys.stdin)}
sys.exit(len(checks) != 8 or set(checks.values()) != {"ok"})' <<<"$output" && return
	show_output
	return 1
}

# watched COMMAND...: also set $transports, to those of the connections made.
watched() {
	local deadline monitor

	rm -f "$scratch/log"
	fidfd monitor >"$scratch/events" 2>"$scratch/log" &
	monitor=$!
	until grep -qs waiting "$scratch/log"; do
		kill -0 "$monitor" || return
		sleep 0.1
	done
	"$@"
	# The events of closing come after those of connecting.
	deadline=$((SECONDS + 30))
	until grep -q disconnected "$scratch/events" || ((SECONDS > deadline)); do
		sleep 0.1
	done
	kill "$monitor"
	transports=$(sed -n 's/.* connected .*(via \(.*\))$/\1/p' "$scratch/events" |
		uniq | xargs)
}

both_transports_are_checked() {
	watched capture env -u FI_FIDFD_LOCAL "$nobody" fidfd doctor
	[[ $status == 0 && $transports == 'local rc' ]] && printed 8 '^ok ' &&
		printed 1 '^ok +loopback .* and by the local transport$' && return
	show_output
	return 1
}

the_local_transport_is_turned_off() {
	watched capture env FI_FIDFD_LOCAL=No fidfd doctor
	[[ $status == 0 && $transports == rc ]] &&
		printed 1 '^ok +loopback .*FI_FIDFD_LOCAL turns' && return
	show_output
	return 1
}

# Both ends could use the local transport, which would leave the device untested.
a_peer_on_this_node_is_reached_by_the_device() {
	local doctor=(env -u FI_FIDFD_LOCAL timeout 300 fidfd doctor) listener

	"${doctor[@]}" --listen >"$scratch/listener" 2>&1 &
	listener=$!
	until grep -qs 'now run' "$scratch/listener"; do
		kill -0 "$listener" || return
		sleep 0.1
	done
	watched capture "${doctor[@]}" "$FIDFD_TEST_ADDR"
	((status == 0)) || kill "$listener"
	wait "$listener" && [[ $transports == 'local rc' ]] &&
		grep -q ' connected .*:7470 (via rc)' "$scratch/events" &&
		grep -qE '^ok +peer .*same node' "$scratch/listener" &&
		printed 1 '^ok +peer .*same node' && return
	show_output
	return 1
}

provider_not_in_the_path() {
	capture env FI_PROVIDER_PATH="$scratch" fidfd doctor
	diagnosed failed provider "FI_PROVIDER_PATH=$scratch" &&
		printed 1 '^skipped +loopback +needs provider'
}

provider_damaged() {
	mkdir "$scratch/bad" && echo text >"$scratch/bad/libfidfd-fi.so"
	capture env FI_PROVIDER_PATH="$scratch/bad" fidfd doctor
	diagnosed failed provider 'too short'
}

provider_filtered_out() {
	capture env FI_PROVIDER=^udp,fidfd fidfd doctor
	diagnosed failed provider 'leaves fidfd out'
}

libfabric_damaged() {
	mkdir "$scratch/lib" && echo text >"$scratch/lib/libfabric.so.1"
	capture env LD_LIBRARY_PATH="$scratch/lib" fidfd doctor
	diagnosed failed provider 'install libfabric'
}

no_such_device() {
	capture env FI_PROVIDER=udp fidfd doctor -d none0
	diagnosed failed link none0
}

nobody_listens_at_the_peer() {
	capture fidfd doctor "$FIDFD_TEST_ADDR"
	diagnosed failed peer 'refused.*--listen'
}

# Its two ends need a QP each. The local transport, which needs none, passes.
loopback_fails() {
	local knob=/sys/module/fidfd/parameters/user_channels limit

	limit=$(<"$knob")
	echo 1 >"$knob"
	capture env -u FI_FIDFD_LOCAL "$nobody" fidfd doctor
	echo "$limit" >"$knob"
	diagnosed failed loopback connecting
}

device_node_missing() {
	isolated "$quick; mount -t tmpfs none /dev"
	diagnosed failed device-node "mknod -m 666 /dev/fidfd c 10 [0-9]+;"
}

device_node_stale() {
	isolated "$quick; mount --bind /dev/null /dev/fidfd"
	diagnosed failed device-node "not the module's"
}

device_node_private() {
	chmod 600 /dev/fidfd
	capture "$nobody" env FI_PROVIDER=udp fidfd doctor
	chmod 666 /dev/fidfd
	diagnosed failed device-node 'Permission denied.*chmod 666'
}

another_release_is_loaded() {
	isolated 'echo 0.0.1 >$scratch/version
		mount --bind $scratch/version /sys/module/fidfd/version'
	diagnosed warning versions '0\.0\.1.*rmmod'
}

an_upgrade_is_not_loaded_yet() {
	isolated 'install_modules kernel/drivers/infiniband; echo 0 >$scratch/sum
		mount --bind $scratch/sum /sys/module/fidfd/srcversion'
	diagnosed warning versions 'not the installed one'
}

link_has_no_address() {
	ip link add scratch0 up type dummy &&
		rdma link add scratch_rdma type "$FIDFD_TEST_DRIVER" netdev scratch0
	capture env FI_PROVIDER=udp fidfd doctor -d scratch_rdma
	diagnosed failed address 'ip address add'
}

# A container that has a network of its own sees the device, but no address of it.
one_node_works_beside_a_useless_device() {
	capture env -u FI_FIDFD_LOCAL unshare -n \
		sh -c 'ip link set lo up && exec fidfd doctor'
	diagnosed failed address "namespace.*host's network, a macvlan.*moved in" &&
		printed 1 '^ok +loopback +one node works'
}

soft_roce_is_on_lo() {
	rdma link add scratch_rdma type rxe netdev lo
	capture env -u FI_FIDFD_LOCAL FI_PROVIDER=udp fidfd doctor -d scratch_rdma
	rdma link delete scratch_rdma
	diagnosed warning address 'scratch_rdma is on lo.*Ethernet link'
}

# No transfer is tried, which would wait for its time-outs.
soft_roce_is_behind_a_macvlan() {
	ip netns add box && ip link add inner link "$FIDFD_TEST_NETDEV" netns box type macvlan &&
		ip -n box address add 192.0.2.9/24 dev inner && ip -n box link set inner up
	capture nsenter --net=/run/netns/box fidfd doctor
	ip -n box link delete inner
	ip netns delete box
	diagnosed failed address "Soft-RoCE.*host's network" && printed 1 '^skipped +loopback'
}

lo_is_down() {
	ip link set lo down
	capture env -u FI_FIDFD_LOCAL FI_PROVIDER=udp fidfd doctor
	ip link set lo up
	diagnosed warning address 'lo is down.*ip link set lo up'
}

link_is_down() {
	ip link set scratch0 down
	capture env FI_PROVIDER=udp fidfd doctor -d scratch_rdma
	rdma link delete scratch_rdma
	ip link delete scratch0
	diagnosed failed link 'no port of scratch_rdma'
}

# After Linux 6.1, rxe loses that QP whenever its link is set down.
management_qp_is_lost() {
	wire add && wire down && sleep 1 && wire up
	capture env FI_PROVIDER=udp fidfd doctor
	wire delete
	diagnosed failed link 'wire_a has lost its management QP.*rdma link delete wire_a'
}

unloading_ends_a_monitor() {
	local deadline=$((SECONDS + 60)) monitor

	fidfd monitor 2>"$scratch/log" &
	monitor=$!
	until grep -qs waiting "$scratch/log" && rmmod fidfd 2>/dev/null; do
		((SECONDS < deadline)) || return
		sleep 0.1
	done
	! wait "$monitor" && grep -q unloaded "$scratch/log"
}

other_commands_name_the_missing_module() {
	capture fidfd show
	((status == 1)) && printed 1 '' && printed 1 'module is not loaded'
}

module_not_installed() {
	isolated "$quick"
	diagnosed failed module "not installed for Linux"
}

module_not_loaded() {
	isolated "$quick; install_modules kernel/drivers/infiniband"
	diagnosed failed module 'modprobe fidfd'
}

module_not_signed() {
	isolated "$quick"'; install_modules kernel/drivers/infiniband
		mount -t tmpfs none /sys/kernel; mkdir /sys/kernel/security
		echo "none [integrity]" >/sys/kernel/security/lockdown'
	diagnosed failed module 'unsigned.*mokutil'
}

vendor_stack_without_headers() {
	isolated "$quick; install_modules updates"
	diagnosed warning rdma-stack "vendor's.*OFA_DIR"
}

vendor_stack_differs() {
	mkdir "$scratch/ofa"
	printf '0x00000001\tib_register_client\tib_core\tEXPORT_SYMBOL\t\n' \
		>"$scratch/ofa/Module.symvers"
	OFA_DIR=$scratch/ofa isolated "$quick; install_modules updates"
	diagnosed failed rdma-stack 'ib_register_client differs.*dkms build'
}

vendor_stack_agrees() {
	modprobe --dump-modversions "$FIDFD_TEST_MODULE" >"$scratch/ofa/Module.symvers"
	OFA_DIR=$scratch/ofa isolated "$quick; install_modules updates"
	diagnosed failed module 'modprobe fidfd'
}

run() {
	local name

	for name; do
		report "$name" "$name"
	done
}

run a_healthy_node_passes_for_any_user provider_not_in_the_path \
	provider_damaged provider_filtered_out libfabric_damaged no_such_device \
	nobody_listens_at_the_peer both_transports_are_checked \
	the_local_transport_is_turned_off a_peer_on_this_node_is_reached_by_the_device \
	one_node_works_beside_a_useless_device
if [[ $FIDFD_TEST_GUEST ]]; then
	[[ $FIDFD_TEST_DRIVER != rxe || $(uname -r) =~ ^(5|6\.1)\. ]] || run management_qp_is_lost
	[[ $FIDFD_TEST_DRIVER != rxe ]] || run soft_roce_is_on_lo soft_roce_is_behind_a_macvlan
	run loopback_fails device_node_missing device_node_stale device_node_private \
		another_release_is_loaded an_upgrade_is_not_loaded_yet \
		lo_is_down link_has_no_address link_is_down unloading_ends_a_monitor \
		other_commands_name_the_missing_module module_not_installed \
		module_not_loaded module_not_signed vendor_stack_without_headers
	if [[ $(modinfo -F vermagic "$FIDFD_TEST_MODULE") == *modversions* ]]; then
		run vendor_stack_differs vendor_stack_agrees
	else
		echo "ok $((++count)) vendor_stack_differs # SKIP no symbol versions"
	fi
	[[ -d /sys/module/fidfd ]] || insmod "$FIDFD_TEST_MODULE"
fi
echo "1..$count"
exit "$failed"
