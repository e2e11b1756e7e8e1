# Completion for fish. The executable knows its commands and flags; where it offers nothing, fish offers files.
function __sluice_offers
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    $words[1] --complete $words[2..] "$typed" 2>/dev/null
end
complete -c sluice -n 'count (__sluice_offers) >/dev/null' -f -a '(__sluice_offers)'
