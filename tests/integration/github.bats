#!/usr/bin/env bats
# Real gh and git against a stand-in for GitHub: the preset github-read, and an agent's whole policy.

load ../lab/lab
load ../lab/warm
load github

API=api.github.com

serve_api() {
    local -r page='"totalCount": 1, "pageInfo": {"hasNextPage": false}'

    serve_file $API/graphql/RepositoryInfo <<<'{"data": {"repository": {"id": "R", "name": "app",
        "owner": {"login": "acme"}, "description": "An app", "hasIssuesEnabled": true}}}'
    serve_file $API/graphql/IssueList <<<"{\"data\": {\"repository\": {\"hasIssuesEnabled\": true,
        \"issues\": {$page, \"nodes\": [{\"number\": 1, \"title\": \"It leaks\"}]}}}}"
    serve_file $API/graphql/PullRequestList <<<"{\"data\": {\"repository\":
        {\"pullRequests\": {$page, \"nodes\": [{\"number\": 2, \"title\": \"Mend it\"}]}}}}"
    serve_file $API/repos/acme/app/releases/latest <<<"{\"assets\": [{\"name\": \"app.bin\",
        \"url\": \"https://$API/repos/acme/app/releases/assets/1\"}]}"
}

# serve_elsewhere PATH HOST: the API redirects to a page there, which says `from HOST`.
serve_elsewhere() {
    serve_file "$API/repos/acme/app/$1.redirect" <<<"https://$2/page?signature=1"
    serve_file "$2/page" <<<"from $2"
}

@test "under github-read, gh reads and clones, and writes nothing" {
    start_github
    serve_api
    publish app acme/private
    serve_elsewhere releases/assets/1 release-assets.githubusercontent.com
    serve_elsewhere tarball/main codeload.github.com
    serve_elsewhere actions/jobs/1/logs productionresultssa7.blob.core.windows.net
    serve_file raw.githubusercontent.com/acme/app/main/file <<<3

    GITHUB_TOKEN=$TOKEN start_sandbox --policy github-read --secret "GITHUB_TOKEN for github.com $API"
    inside 0 'cd app && gh repo view --json description && gh issue list && gh pr list'
    assert_output --regexp 'An app.*It leaks.*Mend it'
    inside 0 'gh release download -R acme/app -p app.bin && cat app.bin'
    assert_output 'from release-assets.githubusercontent.com'
    inside 0 'gh api repos/acme/app/tarball/main && gh api repos/acme/app/actions/jobs/1/logs'
    assert_output --regexp 'from codeload.*from productionresults'
    inside 0 'curl -sSf https://raw.githubusercontent.com/acme/app/main/file'
    inside 0 'gh repo clone acme/app copy && git clone -q https://github.com/acme/private'

    # It looks the repository up first, with a query.
    UNSEEN=none is_refused 1 'gh issue create -R acme/app -t Title -b Text' 'refused POST' mutation
    assert_equal "$(far_requests | wc -l)" 1
    is_refused 1 'gh api graphql -f query="query A { a } mutation B { b }" -f operationName=B' mutation
    is_refused 1 'gh label create bug -R acme/app' "allow POST https://$API/repos/acme/app/labels"
    is_refused 1 'gh api gists -f description=x'
    assert_output --partial "allow POST https://$API/gists"
    is_refused 1 'git -C app push origin main:x' "allow push $APP branch x"
    run_egressctl 1 explain github-read github.com:22
    run_egressctl 1 explain github-read productionresultssa99.blob.core.windows.net
}

@test "an agent holds no key, reads GitHub, pushes its own branches, and waits for any other write" {
    local -r key=sk-ant-api03-MadeUpForTheLab0123456789abcdefghijklmnopqrstuvwxyzAA

    start_github
    serve_api
    publish app else/library
    as_user git -C app commit -q --allow-empty -m 4
    dns_record api.anthropic.com A 203.0.113.24
    sed -n '/^\$ cat agent.policy/,/^\$ export/{/^\$/!p}' "$REPO/README.md" >agent.policy
    ANTHROPIC_API_KEY=$key GITHUB_TOKEN=$TOKEN start_sandbox --policy agent.policy

    inside 0 'env; git config --list; cat /proc/*/environ /proc/*/cmdline 2>&1 | tr "\0" "\n"'
    assert_line --regexp '^ANTHROPIC_API_KEY=sk-ant-api03-'
    assert_line --regexp '^GITHUB_TOKEN=ghp_'
    refute_output --partial MadeUpForTheLab
    inside 0 'git clone -q https://github.com/else/library && curl -sSf https://pypi.org/'
    inside 0 'cd app && gh issue list && gh api repos/acme/app/releases/latest'

    inside 0 'git -C app push origin main:agent/x'
    is_refused 1 'git -C app push origin main' "allow push $APP branch main"
    is_refused 1 'gh api repos/else/library/issues -f title=x' 'HTTP 403'
    assert_equal "$(server_refs acme/app)" $'refs/heads/agent/x\nrefs/heads/main'

    begin_inside 'gh api repos/acme/app/pulls -f title=Mend -f head=agent/x -f base=main --jq .number'
    approve_the_one repos/acme/app/pulls
    end_inside 0
    assert_output 7
    not grep -r MadeUpForTheLab "$EGRESSCTL_DIR"/events.jsonl run.log
}
