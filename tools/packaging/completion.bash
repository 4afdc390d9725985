# shellcheck shell=bash
# Completion of dmafs(1), for bash-completion. It takes every name from the program's --help.

_dmafs_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -P "${2-}" -W "$1" -- "${cur#"${2-}"}")
}

# The last item of a list such as provider=tcp,time
_dmafs_option() {
	local item=${cur##*,} placeholder
	local before=${cur%"$item"}
	if [[ $item != *=* ]]; then
		_dmafs_offer "$(sed -nE '/^Options/,$s/^  ([a-z_]+)((=)| {2}).*/\1\3/p' <<<"$help")" "$before"
		[[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
		# Readline replaces only what follows the last = or colon.
		COMPREPLY=("${COMPREPLY[@]#"${before%"${before##*[=:]}"}"}")
		return
	fi
	placeholder=$(awk -F '[ =]+' -v name="${item%%=*}" '/^  / && $2 == name { print $3 }' <<<"$help")
	cur=${item#*=}
	case ${item%%=*}=$placeholder in
	provider=*) _dmafs_offer 'auto tcp verbs efa efa-direct cxi ucx' ;;
	*=PATH) _filedir ;;
	*\|*) _dmafs_offer "${placeholder//|/ }" ;;
	esac
}

_dmafs_operand() {
	local usage=${help%%$'\n'*} line
	case $usage in
	*start\|stop*)
		if [[ " ${words[*]:2:cword-2} " =~ \ (start|stop)\  ]]; then
			_filedir -d
		else
			_dmafs_offer 'start stop'
		fi
		;;
	*PEER...*) _filedir -d ;;
	*MOUNTPOINT*)
		compopt -o filenames
		while IFS= read -r line; do
			printf -v line %b "$line"
			[[ $line != "${cur//\\/}"* ]] || COMPREPLY+=("$line")
		done < <(findmnt --raw --noheadings --types fuse.dmafs --output TARGET)
		[[ ${COMPREPLY[0]-} || ! $cur ]] || _filedir -d
		;;
	*FILE* | *DEST*) _filedir ;;
	esac
	[[ $usage != *PEER* ]] || _known_hosts_real -- "$cur"
}

_dmafs() {
	local cur prev words cword help index program=$1
	_init_completion -n =: || return
	__expand_tilde_by_ref program

	if ((cword == 1)); then
		_dmafs_offer "$("$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p') --help --version"
		return
	fi
	if [[ ${words[1]} == run ]]; then
		for ((index = 2; index <= cword; index++)); do
			[[ ${words[index]} == -* ]] || { _command_offset "$index"; return; }
		done
	fi
	help=$("$program" "${words[1]}" --help 2>/dev/null) || return
	if [[ $cur == --*=* ]]; then
		prev=${cur%%=*} cur=${cur#*=}
	fi

	# What the previous word takes, if it is a flag.
	case $(sed -nE 's/^  ((-.), )?(--[a-z-]+) ([^ ]+).*/\4 \3 \2/p' <<<"$help" |
		awk -v flag="$prev" '$2 == flag || $3 == flag { print $1 }') in
	KEY=*) _dmafs_option ;;
	*FILE* | *PATH*) cur=${cur#*=} && _filedir ;;
	DIRECTORY) _filedir -d ;;
	?*) ;;
	*)
		if [[ $cur == -* ]]; then
			_dmafs_offer "$(sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p' <<<"$help")"
		else
			_dmafs_operand
		fi
		;;
	esac
}

complete -F _dmafs dmafs
