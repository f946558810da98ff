# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# The virtual machine: its QEMU arguments, starting it, and its snapshot.
#
# Booting an emulated kernel is slow, so each kind of machine boots once, up to
# where guest/init asks for a job, and is saved. Every run resumes from there.

# describe_machine KERNEL_DIR: set "qemu" and its arguments, "machine", from MEM,
# CPUS, ICOUNT and NODE.
describe_machine() {
	local cmdline="quiet panic=-1 oops=panic no_timer_check"
	local board=(-machine "q35,sata=off,smbus=off") console=ttyS0
	local shared=readonly=on,security_model=none,multidevs=remap
	local cpu=max,-erms,-fsrm,-la57 accel=(-accel "tcg,thread=multi")
	local cpus=${CPUS:-2} memory=${MEM:-2G}
	# For the tests of memory policy. Balancing would add faults of its own.
	local nodes="numa=fake=2 numa_balancing=disable"

	[[ $1 != */debug ]] || memory=${MEM:-1G}
	if [[ ${ICOUNT:-} == 1 ]]; then
		accel=(-accel tcg -icount "shift=0,sleep=off")
		cpus=1
	else
		cmdline+=" mitigations=off tsc=reliable"
		[[ $1 == */debug ]] || cmdline+=" slub_debug=FZP $nodes"
		# /dev/kvm can be there on a CPU that cannot run guests.
		if [[ -w /dev/kvm && $1 != */arm64 ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
			accel=(-accel kvm)
			cpu=host
		fi
	fi

	qemu="qemu-system-x86_64"
	if [[ $1 == */arm64 ]]; then
		qemu="qemu-system-aarch64" cpu=neoverse-n1 console=ttyAMA0
		board=(-machine virt -device "pci-serial,chardev=serial1"
			-fsdev "local,id=system,path=$1/system,$shared"
			-device "virtio-9p-pci,fsdev=system,mount_tag=programs")
	fi

	machine=("${board[@]}" -nodefaults -display none
		-no-reboot "${accel[@]}" -cpu "$cpu" -smp "$cpus" -m "$memory"
		-kernel "$1/vmlinuz" -append "console=$console $cmdline cryptomgr.notests"
		-global migration.store-global-state=off
		-fsdev "local,id=host,path=/,$shared"
		-device "virtio-9p-pci,fsdev=host,mount_tag=host"
		-device "virtio-9p-pci,fsdev=logs,mount_tag=logs")
	[[ -z ${NODE:-} ]] || machine+=(
		-device "virtio-net-pci,netdev=data,romfile="
		-device "virtio-net-pci,netdev=control,romfile=")
}

# start_machine DIR ARG...: start QEMU with DIR writable and the console logged
# there, and wait until the guest asks for a job. The second serial port is on
# the descriptors $to_guest and $from_guest.
start_machine() {
	local dir=$1 line

	shift
	coproc QEMU {
		exec setpriv --pdeathsig KILL "$qemu" "${machine[@]}" \
			-fsdev "local,id=logs,path=$dir,security_model=none" \
			-serial "file:$dir/console.log" "$@"
	}
	qemu_pid=$!
	exec {from_guest}<&"${QEMU[0]}" {to_guest}>&"${QEMU[1]}"
	while read -rt 900 -u "$from_guest" line; do
		[[ $line != *"job?"* ]] || return 0
	done
	die "the guest did not start: see $dir/console.log"
}

# save_machine KERNEL_DIR: boot, and write the file $snapshot.
save_machine() {
	local dir=$snapshot.boot links=()

	say "booting Linux $(<"$1/release"), once for this kind of guest"
	[[ -z ${NODE:-} ]] || links=(-netdev "hubport,id=data,hubid=0"
		-netdev "hubport,id=control,hubid=1")
	mkdir -p "$dir"
	"$RIG/initramfs" "$1" "$snapshot.initrd"
	start_machine "$dir" -initrd "$snapshot.initrd" -serial mon:stdio \
		"${links[@]}" 2> >(grep -v 'hub . is not connected' >&2)

	# Ctrl-A c turns the serial port into QEMU's monitor.
	printf '\001c\n' >&"$to_guest"
	printf '%s\n' stop "migrate_set_parameter max-bandwidth 100G" \
		"migrate \"exec:cat >$dir/state\"" "info migrate" quit >&"$to_guest"
	cat <&"$from_guest" >"$dir/monitor.log"
	wait "$qemu_pid"
	grep -q 'status: completed' "$dir/monitor.log" ||
		die "could not save the guest: see $dir/monitor.log"
	mv "$dir/state" "$snapshot"
	rm -r "$dir"
}

# resume_machine KERNEL_DIR DIR ARG...: start_machine, from the snapshot.
resume_machine() {
	local kernel=$1 dir=$2 key

	shift 2
	describe_machine "$kernel"
	key=$({
		echo "${machine[@]}"
		stat -c %Y "$kernel/vmlinuz" "$(command -v "$qemu")"
		cat "$RIG/initramfs" "$RIG/guest/init"
	} | md5sum)
	snapshot=$kernel/snapshots/${key::12}
	(
		lock "snapshot-${key::12}"
		# With a thread for each CPU, QEMU can keep running a breakpoint that
		# the kernel has patched away. Booting patches a lot, and loads
		# nothing of ours.
		for _ in 1 2 3; do
			[[ -e $snapshot ]] || (save_machine "$kernel") && exit
			grep -qs 'int3: 0000' "$snapshot.boot/console.log" || break
			say "that was a fault of the emulator"
		done
		exit 1
	)
	start_machine "$dir" -initrd "$snapshot.initrd" -serial stdio \
		-incoming "exec:cat $snapshot" "$@"
}
