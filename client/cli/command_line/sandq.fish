# Completion of sandq for fish. The program knows its own words; where it offers none, files are completed.
function __sandq_offers
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    sandq --complete $words[2..] "$current" 2>/dev/null
end
complete -c sandq -f -n '__sandq_offers | string length -q' -a '(__sandq_offers)'
