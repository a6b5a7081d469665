#!/usr/bin/env bats

load ../lab/lab
load ../lab/clients

# use_registry HOST: a registry with one package, and a project that is set to use it.
use_registry() {
    mkdir package
    echo '{"name": "greeting", "version": "1.0.0"}' >package/package.json
    echo 'console.log("installed and working")' >package/index.js
    tar -cz package | serve_file "$1/greeting.tgz"
    jq --arg url "https://$1/greeting.tgz" \
        '{name, "dist-tags": {latest: .version}, versions: {(.version): (.dist.tarball = $url)}}' \
        package/package.json | serve_file "$1/greeting"
    as_user tee package.json <<<'{}'
    printf '%s\n' "registry=https://$1/" "cache=$WORK/cache" fetch-retries=0 >.npmrc
}

@test "npm installs from an allowed registry" {
    use_registry allowed.test

    run_allowed --allow allowed.test -- npm install greeting
    run_command node -e 'require("greeting")'
    assert_output 'installed and working'
}

@test "npm cannot use another registry" {
    use_registry denied.test

    # A new cache each time, or npm would fall back on what it fetched with no sandbox.
    assert_host_denied --allow allowed.test -- sh -c 'npm view --cache "$(mktemp -d)" greeting'
}

@test "npm installs under a policy learned from one run" {
    use_registry allowed.test

    learn_from npm install greeting
    assert_learned 'allow allowed.test tcp 443'
    rm -r node_modules cache package-lock.json
    run_allowed --policy learned.policy -- npm install greeting
    run_command node -e 'require("greeting")'
    assert_output 'installed and working'
    assert_host_denied --policy learned.policy -- curl -sS https://denied.test/
}

@test "npm installs under the policy that import makes of its settings" {
    use_registry allowed.test
    printf '%s\n' '@team:registry=http://other.test:8080/' '//allowed.test/:_authToken=secret' >>.npmrc

    run_command as_user egressctl import --from npm
    assert_line 'allow other.test tcp 8080'
    refute_output --partial secret
    echo "$output" >npm.policy
    run_allowed --policy npm.policy -- npm install greeting
}
