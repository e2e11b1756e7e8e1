# shellcheck shell=bash
# Completion for bash. The executable knows its commands and flags; where it offers nothing, bash offers files.
_sluice() {
    local program=${1/#\~/$HOME}
    mapfile -t COMPREPLY < <("$program" --complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null | cut -f 1)
}
complete -o default -F _sluice sluice
