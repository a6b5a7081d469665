# shellcheck shell=bash disable=SC2034,SC2154  # Shares variables with the lab and the tests.
# The far side as GitHub (lab/farside/github.py), and a user with a clone of acme/app in ./app.

load ../e2e/sockets

TOKEN=ghp_MadeUpForTheLab0123456789abcdefghijkl
APP=https://github.com/acme/app

start_github() {
    local host

    serve_file github/token <<<"$TOKEN"
    for host in {api,codeload}.github.com '*.githubusercontent.com' github-cloud.s3.amazonaws.com \
        '*.blob.core.windows.net'; do
        dns_record "$host" A 203.0.113.23
    done
    export GIT_CONFIG_GLOBAL=$WORK/gitconfig GH_NO_UPDATE_NOTIFIER=1 GH_CONFIG_DIR=$WORK/gh
    export XDG_CACHE_HOME=$WORK/cache
    as_user tee gitconfig >/dev/null <<END
[user]
name = tester
email = tester@allowed.test
[init]
defaultBranch = main
[safe]
directory = *
END
    as_user sh -ec "git init -q app && cd app && git remote add origin $APP
        for n in 1 2 3; do echo \$n >file; git add file; git commit -qm \$n; done"
    publish app acme/app
}

# publish DIRECTORY OWNER/NAME
publish() {
    git clone -q --bare --no-hardlinks "$1" "$LAB/www/github/$2.git"
    cat >>"$LAB/www/github/$2.git/config" <<END
[uploadpack]
allowFilter = true
allowAnySHA1InWant = true
[receive]
advertisePushOptions = true
certNonceSeed = lab
END
}

# server_refs OWNER/NAME
server_refs() {
    git -C "$LAB/www/github/$1.git" for-each-ref --format='%(refname)'
}

# start_sandbox OPTION...: one `run` for a whole test. `inside` gives it commands.
start_sandbox() {
    mkfifo -m 666 commands statuses
    # shellcheck disable=SC2016  # For the shell inside.
    spawn egressctl run --user "$LAB_USER" --name job "$@" -- bash -c '
        while read -r line; do
            (eval "$line") >stdout 2>stderr </dev/null
            echo $? >statuses
        done <>commands' 2>run.log
    exec {_commands}<>commands {_statuses}<>statuses
}

begin_inside() {
    echo "$1" >&"$_commands"
    echo "\$ $1"
}

# end_inside STATUS: sets $output and $stderr.
end_inside() {
    read -r -t "$TIMEOUT" -u "$_statuses" status || fail "no answer: $(cat run.log stderr)"
    output=$(<stdout) stderr=$(<stderr)
    mapfile -t lines <stdout
    printf '%s\n' "${output:0:2000}" "$stderr"
    assert_equal "$status" "$1"
}

# inside STATUS LINE
inside() {
    begin_inside "$2"
    end_inside "$1"
}

# is_refused STATUS LINE TEXT...: the client prints each TEXT, and no POST or PUT arrives.
is_refused() {
    local text

    far_forget
    inside "$1" "$2"
    for text in "${@:3}"; do
        assert_stderr --partial "$text"
    done
    not far_requests "method=(POST|PUT) host=\\S+ path=${UNSEEN:-\\S+}"
}

_is_pending() {
    [[ $(egressctl pending --json 3>&-) == *"$1"* ]]
}

# approve_the_one PATH-END: such a POST comes to wait, alone and unseen by the server.
approve_the_one() {
    wait_until _is_pending "$1"
    not far_requests "method=POST host=\\S+ path=\\S*$1"
    run_egressctl pending --json
    assert_json 'length == 1'
    run_egressctl approve "$(jq -r '.[0].id' <<<"$output")"
}
