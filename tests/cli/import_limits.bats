#!/usr/bin/env bats
# `import` converts or refuses a large or explosive file.

load ../lab/common
load import

# lines COUNT FORMAT: prints FORMAT for each i from 1 to COUNT, with the arguments i, i - 1 and i.
lines() {
    awk -v count="$1" -v format="$2" 'BEGIN { for (i = 1; i <= count; i++) printf format, i, i - 1, i }'
}

@test "deep nesting is refused in every syntax" {
    refused 'nested more than 64 deep' < <(kubernetes a "egress: $(lines 200000 '[')")
    refused 'nested more than 64 deep' < <(echo '[features]' && echo "a = $(lines 200000 '[')")
    refused 'nested more than 64 deep' < <(echo '[features]' && echo "$(lines 100000 a.)a = 1")
    refused 'maximum parsing depth' <<<"{\"sandbox\": $(lines 200000 '[')"
    refused '%TAG directive' --from cilium <<<$'%TAG !a! tag:a\n---\na: 1'

    local -r deep=$(lines 70 '[.')
    imports -- 'allow a.example tcp any' <<END
a = ["\\"$deep", '''$deep'''', '\\', '$deep'] # $deep
[experimental_network]
enabled = true
allowed_domains = ["a.example"]
END
}

@test "TOML past a limit is refused before Python reads it" {
    ln -s /bin/false python3
    PATH=$PWD:$PATH
    refused 'more than 250,000 tables' --from codex < <(lines 30000 '[t%d.a.b.c.d.e.f.g.h]\n')
    refused 'up to 16 MB' --from codex < <(head -c 17M /dev/zero | tr '\0' '#')
}

@test "a lack of memory loses no denial" {
    local caps=({10000..24000..500})

    # ASan reserves more addresses than any cap leaves.
    [[ $(ldd "$BUILD/egressctl") != *libasan* ]] || caps=(unlimited)
    echo "network: {allowDomains: [a.example], dnsServers: [$(lines 50000 '{},')],
        blockDomains: [b.a.example]}" >large
    for cap in "${caps[@]}"; do
        run_command '?' bash -c "ulimit -c 0 -v $cap && exec egressctl import --from awf large"
        [[ -z $output ]] || assert_line 'deny .b.a.example'
    done
}

@test "aliases and merges are followed until they outgrow the file" {
    refused 'repeat too much' --from kubernetes \
        < <(echo 'a0: &a0 [x]' && lines 60 '- &a%d [*a%d]\n' | sed -E 's/\[(.*)\]/[\1, \1]/; 1i all:')
    refused 'repeat too much' --from kubernetes \
        < <(echo '- &m0 {}' && lines 10000 '- &m%d {<<: *m%d, k%d: 1}\n')
    imports -- 'allow 192.0.2.7 tcp 443' < <(kubernetes a "egress: [&base {ports: [{port: 443}],
        to: [{ipBlock: {cidr: 192.0.2.7}}]}, $(lines 10000 '{<<: *base},')]")
}

@test "many exceptions are subtracted, unless no policy could hold the rest" {
    kubernetes a "egress: [{to: [{ipBlock: {cidr: '2001:db8::/32',
        except: [$(lines 9999 '"2001:db8:%d::/48",')$(lines 9999 '"2001:db8:%d:1::/64",')]}}]}]" |
        egressctl import >imported.policy
    allows '[2001:db8:999a::1]' '[2001:db8::1]'
    denies '[2001:db8:9999::1]' '[2001:db8:1::1]'
    refused 'more rules than the million' < <(kubernetes a "egress: [{to: [{ipBlock: {cidr: '2001:db8::/32',
        except: [$(lines 9999 '"2001:db8:%d::1",')$(lines 9999 '"2001:db8:%d:8000::1",')]}}]}]")
}

@test "lists that multiply are refused" {
    refused 'too many patterns' < <(cilium a "egress: [{toFQDNs: [$(lines 1500 '{matchName: a%d.example},')]},
        {toPorts: [{rules: {dns: [$(lines 1500 '{matchPattern: "*.%d.example"},')]}}]}]")
    local -r long=$(lines 200 a)
    refused 'too many patterns' < <(cilium a "egress: [{toFQDNs: [$(lines 120 "{matchName: $long.%d.example},")]},
        {toPorts: [{rules: {dns: [$(lines 120 "{matchPattern: '*$long.%d.test'},")]}}]}]")
    refused 'long ACLs too many times' < <(lines 2000 'acl odd port %d1\n' && lines 2000 'http_access deny odd\n')

    for level in {1..14}; do
        lines 10 "include $((level + 1)).conf\n" >"$level.conf"
    done
    echo 'http_access deny all' >15.conf
    refused 'same files too many times' --from squid 1.conf
    refused 'wildcard above its last directory' --from squid <<<'include */../*/../*'
    mkfifo pipe
    refused 'not a regular file' --from squid <<<'include pipe'
}

@test "Squid's long lists keep only the denials that an allow overlaps" {
    {
        lines 10000 'acl bad dstdomain .bad%d.example\n'
        lines 10000 'acl good dstdomain .good%d.example\n'
        printf '%s\n' 'acl bad dstdomain x.GOOD7.example' 'http_access deny bad' 'http_access allow good'
    } | egressctl import >imported.policy
    assert_equal "$(grep -c ^allow imported.policy)" 10000
    assert_equal "$(grep ^deny imported.policy)" 'deny x.good7.example tcp any'
}
