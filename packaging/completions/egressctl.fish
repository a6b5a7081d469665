# `egressctl complete` does the work. Status 3 adds files, and 4 hands over to the command after --.

function __egressctl_complete
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l partial (commandline --current-token --cut-at-cursor)

    $words[1] complete $words[2..] "$partial" 2>/dev/null
    switch $status
        case 3
            __fish_complete_path "$partial"
        case 4
            set -e words[1..(contains --index -- -- $words)]
            complete --do-complete (string join ' ' -- (string escape -- $words) "$partial")
    end
end

complete --command egressctl --no-files --arguments '(__egressctl_complete)'
