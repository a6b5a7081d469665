#!/usr/bin/env bats
# `import` of other tools' files.

load ../lab/common
load import

@test "each sample is detected and gives its valid policy, however it was saved" {
    cp "$SAMPLES/squid.sites" .
    for sample in "$SAMPLES"/*.{txt,toml,json,yaml,conf}; do
        expected=${sample%.*}.policy
        egressctl import "$sample" | diff - "$expected"
        egressctl import --from "$(basename "${sample%.*}")" <"$sample" | diff - "$expected"
        sed 's/$/\r/' "$sample" | iconv -f UTF-8 -t UTF-16 >saved
        egressctl import saved | diff - "$expected"
        egressctl check "$expected"
    done
}

@test "what is left out is on standard error and in JSON, and fails --strict" {
    run_egressctl 1 import --strict "$SAMPLES/list.txt"
    assert_stderr --partial 'not imported: 0.0.0.0 ads.example: a list has one host a line'
    run_egressctl import --json "$SAMPLES/list.txt"
    assert_json '.format == "list" and .skipped[0].entry == "localhost" and (.policy | test("allow"))'
    run_egressctl import --strict "$SAMPLES/awf.yaml"
    assert_stderr ''
}

@test "wildcards keep each tool's depth" {
    run_egressctl explain "$SAMPLES/cilium.policy" a.example.org
    run_egressctl 1 explain "$SAMPLES/cilium.policy" a.b.example.org
    run_egressctl explain "$SAMPLES/cilium.policy" a.b.example.net
    run_egressctl 1 explain "$SAMPLES/cilium.policy" example.net
    run_egressctl explain "$SAMPLES/codex.policy" www.example.org
    run_egressctl 1 explain "$SAMPLES/codex.policy" admin-a.b.c.example.org
    imports --from awf -- 'allow .a.example tcp 80,443' 'allow *.b.example tcp 80' \
        'allow 192.0.2.7 tcp 80,443' <<<$'a.example, http://**.b.example # two\n192.0.2.7'
}

@test "an entry cannot smuggle in an option, a class, a port or a line" {
    imports -- <<'END'
{"network": {"allowedDomains": ["a.example private", "a.example\u00a0opaque", "@internet",
  "a.example\nallow *", "a.example:1-9", "0.0.0.0/0", "a.example/udp", "a*.example", 7,
  "https://user:secret@a.example"]}}
END
    refute_output --partial secret
    run_egressctl check imported.policy
    assert_output ''
}

@test "a denial that cannot be expressed takes every allow with it" {
    echo '{"network": {"allowedDomains": ["*.example"], "deniedDomains": ["a b.example"]}}' >one
    printf '%s\n' 'acl sites dstdomain .example' 'http_access allow sites' 'ssl_bump terminate all' >two
    cilium a 'egress: [{toEntities: [world]}], egressDeny: [{toServices: []}]' >three
    for file in one two three; do
        run_egressctl 1 import "$file"
        assert_stderr --partial 'every allow is commented out'
        assert_line --regexp '^# allow '
        refute_line --regexp '^allow '
    done
}

@test "several profiles, jobs or pods are never merged" {
    imports --select open -- 'allow * tcp any' <"$SAMPLES/codex.toml"
    run_egressctl 2 import <(grep -v default_permissions "$SAMPLES/codex.toml")
    assert_stderr --partial 'select one of: base, work, open'

    cat "$SAMPLES/harden-runner.yaml" - >workflow <<'END'
      - {uses: step-security/harden-runner@v2, with: {allowed-endpoints: lint.example}}
END
    run_egressctl 2 import workflow
    imports --select lint -- 'allow lint.example tcp 443' <workflow

    local -r to='egress: [{to: [{ipBlock: {cidr: 192.0.2'
    kubernetes web "podSelector: {matchLabels: {app: web}}, $to.1}}]}]" >pods
    kubernetes all "podSelector: {}, $to.2}}]}]" >>pods
    imports -- 'allow 192.0.2.1' 'allow 192.0.2.2' <pods
    kubernetes db "podSelector: {matchLabels: {app: db}}, $to.3}}]}]" >>pods
    run_egressctl 2 import pods
    imports --select db -- 'allow 192.0.2.3' <pods
}

@test "Codex's older table, and its limited mode" {
    local -r lists=$'[network_proxy.policy]\nallowed_domains = ["*.example"]\ndenied_domains = ["a.example"]'

    imports -- 'allow *.example tcp any' 'deny a.example' <<<$'[network_proxy]\nenabled = true\n'"$lists"
    imports -- 'allow GET,HEAD,OPTIONS http://*.example/**' 'deny a.example' \
        <<<$'[network_proxy]\nenabled = true\nmode = "limited"\n'"$lists"
    imports -- 'deny a.example' <<<$'[network_proxy]\nenabled = false\n'"$lists"
}

@test "a network policy means everywhere only where it says so" {
    imports -- 'allow @internet' 'allow @private' < <(kubernetes a 'egress: [{}]')
    imports -- 'allow 0.0.0.0/0 tcp 443' 'allow ::/0 tcp 443' 'allow @private tcp 443' \
        < <(kubernetes a 'egress: [{to: [], ports: [{port: 443}]}]')
    for rule in '{to: [{podSelector: {}}]}' '{To: []}' '{to: {ipBlock: {}}}' '{ports: [{port: web}]}' \
        '{ports: [{protocol: SCTP}]}' '{ports: [{prot: 1}]}' '{to: [{}]}' 'null' \
        '{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [ten]}}]}'; do
        imports -- < <(kubernetes a "egress: [$rule]")
        assert_stderr --partial 'not imported'
    done
    imports -- < <(kubernetes a 'policyTypes: [Ingress], egress: [{}]')
    imports -- < <(cilium a 'egress: [{}, {toCIDR: [], toPorts: [{ports: [{port: "80"}]}]}]')
}

@test "an exception opens no guarded range around it" {
    kubernetes a 'egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.1.2.3/32, 203.0.113.9/32]}}]}]' |
        egressctl import >imported.policy
    run_egressctl explain imported.policy 203.0.113.8
    run_egressctl 1 explain imported.policy 203.0.113.9
    run_egressctl 1 explain imported.policy 10.1.2.2
}

@test "Squid's first match wins" {
    local -r acls=$'acl a dstdomain a.example.com\nacl site dstdomain .example.com\nacl lan src 10.0.0.0/8\nacl re url_regex x\n'
    squid() {
        printf '%s' "$acls"
        printf 'http_access %s\n' "$@" 'deny all'
    }

    imports -- 'allow a.example.com tcp any' < <(squid 'allow a' 'deny site')
    imports -- 'allow a.example.com tcp any' 'deny .example.com tcp any' < <(squid 'deny site' 'allow a')
    imports -- 'allow .example.com tcp any' 'deny a.example.com tcp any' < <(squid 'allow site !a')
    imports -- 'allow .example.com tcp any' < <(squid 'deny !site' 'allow all')
    imports -- < <(squid 'deny all' 'allow site')
    imports -- < <(squid 'deny re' 'allow site')
    imports -- < <(squid 'allow lan site')
    imports --select lan -- 'allow .example.com tcp any' < <(squid 'deny !lan' 'allow lan site')

    mkdir conf.d
    echo 'http_access deny a' >conf.d/a.conf
    imports -- 'allow .example.com tcp any' 'deny a.example.com tcp any' \
        < <(squid 'allow site' | sed '/^http_access allow/i include conf.d/*.conf')
    imports -- < <(echo 'acl bad dstdomain "missing"' && squid 'deny bad' 'allow site')
}

@test "a bad file or bad usage prints no policy" {
    refused 'cannot read it' missing
    refused 'binary file' "$BUILD/egressctl"
    refused 'line 2 is not valid JSON' <<<'{"network": {"allowedDomains": ['
    refused 'sandbox.network' <<<'{"permissions": {"allow": []}}'
    refused 'not valid TOML' <<<'[permissions'
    refused 'not valid YAML' --from cilium <<<'a: ['
    refused 'contains itself' --from cilium <<<'&a [*a]'
    refused 'line 2 has a key for the second time' --from cilium <<<$'a: 1\na: 2'
    refused '<< is not a mapping' < <(kubernetes a 'egress: [{<<: ports}]')
    refused "NetworkPolicy 'a' twice" < <(kubernetes a 'egress: [{}]' && kubernetes a 'egress: []')
    refused 'extends itself' <<<$'[permissions.a]\nextends = "a"'
    refused 'no network policy' < <(manifest projectcalico.org/v3 NetworkPolicy a '')
    refused 'neither a plain list' <<<$'{"blocked": [\n"ads.example"\n]}'
    refused 'no line can be imported' <<<'a.example,deny'
    refused "unknown format 'nginx'" --from nginx
    refused 'name no file' --from pip pip.conf
    refused 'nothing to --select' --select a "$SAMPLES/list.txt"
}

@test "ldns and OpenSSL are not loaded when egressctl starts" {
    run_command ldd "$BUILD/egressctl"
    assert_output --partial libjansson
    refute_output --regexp 'libldns|libcrypto'
}
