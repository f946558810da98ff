# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
# Bash completion for fidfd(8).

_fidfd_pids() {
	fidfd show fabrics 2>/dev/null | awk 'NR > 1 { print $4 }' | sort -u
}

_fidfd() {
	local commands='run env show why stat top monitor doctor check' command='' word words=''
	local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}

	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $command || " $commands " != *" $word "* ]] || command=$word
	done

	if [[ $command == run ]]; then
		compopt -o default 2>/dev/null
		[[ $previous != run ]] || mapfile -t COMPREPLY < <(compgen -c -- "$current")
		return
	fi

	case $previous in
	-p | --pid) words=$(_fidfd_pids) ;;
	-d | --device)
		# compgen would expand what a name holds.
		words=$(fidfd show devices 2>/dev/null |
			awk 'NR > 1 && $1 ~ /^[[:alnum:]_.-]+$/ { print $1 }')
		[[ $command == doctor ]] || words+=' local'
		;;
	-i | --interval | -n | --count | -P | --port | -r | --rsh) ;;
	*)
		case $command,$current in
		check,-*) words='--rsh --help --version' ;;
		env,-*) words='--json --help --version' ;;
		show,-*) words='--pid' ;;&
		stat,-*) words='--pid --prometheus' ;;&
		top,-*) words='--pid --interval --count' ;;&
		monitor,-*) words='--pid --count' ;;&
		doctor,-*) words='--listen --port' ;;&
		*,-*) words+=' --json --device --help --version' ;;
		show,*) words='devices fabrics domains endpoints peers paths rails queues avs' ;;
		why,*) words=$(_fidfd_pids) ;;
		,*) words=$commands ;;
		esac
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -F _fidfd fidfd
