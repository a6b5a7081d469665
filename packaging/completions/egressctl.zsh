#compdef egressctl
# `egressctl complete` does the work. Status 3 adds files, and 4 hands over to the command after --.

local found result

found=$(${(Q)~words[1]} complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)
result=$?
if ((result == 4)); then
    local -i dashes=${words[(i)--]}
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
elif ((result == 3)); then
    _alternative "names:name:(${(j: :)${(@q)${(f)found}}})" 'files:file:_files'
else
    compadd -- ${(f)found}
fi
