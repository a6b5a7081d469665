#!/usr/bin/env bats
# What the source of an `import` forbids stays forbidden.

load ../lab/common
load import

# withholds ENTRY: standard input has a rule that allows, which ENTRY turns into a comment.
withholds() {
    run_egressctl 1 import
    assert_stderr --partial "not imported: $1: "
    assert_line --regexp '^# allow '
    refute_line --regexp '^allow '
}

# workflow INPUTS
workflow() {
    echo "steps: [{uses: step-security/harden-runner@v2, with: {$1}}]"
}

# lookups SELECTORS: the rule of a Cilium policy that lets its pods look those up.
lookups() {
    echo "{toEndpoints: [{}], toPorts: [{ports: [{port: '53'}], rules: {dns: [$1]}}]}"
}

@test "a key that is unknown, restricts or has the wrong type holds back every allow" {
    local -r claude='{"sandbox": {"network": {"allowedDomains": ["a.example"]'
    local -r awf='network: {allowDomains: [a.example]'
    local -r codex=$'[permissions.a.network]\nenabled = true\nallowed_domains = ["a.example"]\n'
    local -r squid=$'acl a dstdomain a.example\nhttp_access allow a\n'

    withholds sandbox.network.blocked <<<"$claude"', "blocked": []}}}'
    withholds sandbox.network.httpProxyPort <<<"$claude"', "httpProxyPort": 8080}}}'
    withholds sandbox.network.deniedDomains <<<"$claude"', "deniedDomains": "a.example"}}}'
    withholds network.allowPorts <<<"$awf, allowPorts: [443]}"
    withholds security.enableDlp <<<"$awf}"$'\nsecurity: {enableDlp: true}'
    withholds permissions.NAME.network.ports <<<"${codex}ports = [443]"
    withholds with.policy < <(workflow 'allowed-endpoints: a.example, policy: stored')
    withholds spec.policyTypes < <(kubernetes a 'policyTypes: Ingress, egress: [{}]')
    withholds spec.egresDeny < <(cilium a 'egress: [{toEntities: [world]}], egresDeny: []')
    withholds miss_access <<<"${squid}miss_access allow other"
    withholds adaptation_access <<<"${squid}adaptation_access filter allow all"
    withholds 'the denial !b.a.example' <<<$'*.a.example\n!b.a.example'
}

@test "the other settings of an ordinary file hold back nothing" {
    imports --strict -- 'allow a.example tcp any' <<'END'
{"model": "m", "hooks": {}, "permissions": {"deny": ["Bash(curl:*)"]}, "sandbox": {"enabled": true,
  "network": {"//": "for the build", "allowedDomains": ["a.example"], "allowLocalBinding": true}}}
END
    imports --strict -- 'allow a.example tcp any' <<'END'
default_permissions = "p"
mcp_servers.a = { command = "a", tool_timeout_sec = inf }
[permissions.p]
filesystem = { ":minimal" = "read" }
network = { enabled = true, mode = "full", unix_sockets = {}, domains = { "a.example" = "allow" } }
END
    imports --strict -- 'allow .a.example tcp 80,443' \
        <<<$'network: {allowDomains: [a.example], dnsServers: []}\nsecurity: {enableDlp: false}\nlogging: {}'
    imports --strict -- 'allow a.example tcp 443' \
        < <(workflow 'allowed-endpoints: a.example, egress-policy: block, disable-sudo: true, policy: ""')
    imports --strict -- 'allow a.example tcp any' <<'END'
acl a dstdomain a.example
http_access allow a
http_reply_access allow all
request_header_access Via deny all
cache_peer_access parent allow a
cache_access_log none
http_port 3128
END
    imports -- 'allow 192.0.2.7' <<'END'
apiVersion: v1
items:
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: a, namespace: default, generation: 1, managedFields: [{fieldsV1: {"f:spec": {}}}]}
  spec: {egress: [{to: [{ipBlock: {cidr: 192.0.2.7/32}}]}], podSelector: {}, policyTypes: [Egress]}
  status: {}
kind: List
metadata: {resourceVersion: ""}
END
}

@test "Codex's domains count only where its sandbox has a network" {
    local -r feature=$'\n[features.network_proxy]\nenabled = true\ndomains = { "a.example" = "allow" }'
    local -r profile=$'\n[permissions.p.network]\nenabled = true\ndomains = { "p.example" = "allow" }'
    local -r access=$'\n[sandbox_workspace_write]\nnetwork_access'

    imports -- 'allow p.example tcp any' 'allow a.example tcp any' <<<"$profile$feature"
    imports -- 'allow a.example tcp any' <<<"sandbox_mode = 'workspace-write'$access = true$feature"
    imports --select :danger-full-access -- 'allow a.example tcp any' <<<"$feature"
    for off in '' "$access = false" "default_permissions = ':workspace'$access = true$profile" \
        "sandbox_mode = 'read-only'$profile" $'[permissions.p]\nextends = ":workspace"' \
        $'profile = "q"\nprofiles.q.sandbox_mode = "read-only"'"$access = true"; do
        imports -- <<<"$off$feature"
        assert_stderr --partial 'the network is off'
    done
}

@test "Codex's managed table is imported, and a host with hooks under a wildcard is not" {
    imports -- 'allow a.example tcp any' 'deny b.example' <<'END'
[experimental_network]
enabled = true
managed_allowed_domains_only = true
domains = { "a.example" = "allow" }
[features.network_proxy]
domains = { "b.example:443" = "deny", "c.example" = "allow" }
END
    imports -- 'allow .example.com tcp any' 'deny api.example.com' <<'END'
default_permissions = "work"
[permissions.base.network.mitm.hooks.get]
host = "api.example.com"
methods = ["GET"]
[permissions.work]
extends = "base"
network = { enabled = true }
[permissions.base.network.domains]
"api.example.com" = "allow"
"**.example.com" = "allow"
END
    allows www.example.com
    denies api.example.com
}

@test "a denial covers all that it does in its own tool" {
    imports -- 'allow .example.com tcp 80,443' 'deny .in.example.com' 'deny .*-dev.example.com' \
        <<<'network: {allowDomains: [example.com], blockDomains: ["https://in.example.com/", "*-dev.example.com"]}'
    allows a.b.example.com:80
    denies in.example.com:80 a.b-dev.example.com

    imports -- 'allow 192.0.2.7 tcp any' 'deny * tcp 22' 'deny 0.0.0.0/0 tcp 22' 'deny ::/0 tcp 22' \
        <<<'{"network": {"allowedDomains": ["192.0.2.7"], "deniedDomains": ["*:22"]}}'
    denies 192.0.2.7:22

    imports -- 'allow * tcp any' 'deny ::/0 tcp any' \
        <<<$'acl six dst ipv6\nhttp_access deny six\nhttp_access allow all'
    withholds 'the denial b.example' \
        <<<$'acl a dstdomain a.example\nacl b dst b.example\nhttp_access deny b\nhttp_access allow a'
    imports -- 'allow 192.0.2.0/24' 'deny 0.0.0.0/0 tcp 25' 'deny ::/0 tcp 25' < <(cilium a "egress:
        [{toCIDR: [192.0.2.0/24]}], egressDeny: [{toCIDR: [], toPorts: [{ports: [{port: '25', protocol: TCP}]}]}]")
}

@test "a pattern is imported only if its own tool matches it" {
    imports -- 'allow logs*.example tcp 443' 'deny logs1.example' < <(workflow \
        'allowed-endpoints: "logs*.example:443 logs*.example:80 *.s3.*.example", denied-endpoints: logs1.example')
    allows logs2.example
    imports -- <<<'{"network": {"allowedDomains": ["**.a.example", "*.", "bücher.example"]}}'
    imports -- <<<'network: {allowDomains: ["*", "https://*.*"]}'
}

@test "Cilium opens only the names that its pods may look up" {
    local -r dns=$(lookups '{matchName: A.example.}, {matchPattern: "*.b.example"}, {matchPattern: "**.c.example"}')
    local -r https="toPorts: [{ports: [{port: '443', protocol: TCP}]}]"

    imports -- 'allow a.example tcp 443' 'allow ?*.b.example tcp 443' 'allow *.c.example tcp 443' \
        < <(cilium a "egress: [$dns, {toFQDNs: [{matchPattern: '*'}], $https}]")
    denies other.example x.y.b.example c.example
    imports -- 'allow x.b.example tcp 443' 'allow ?*.y.c.example tcp 443' 'allow ?*.b.example tcp 443' \
        < <(cilium a "egress: [$dns, {$https, toFQDNs: [{matchName: x.b.example}, {matchName: c.example},
            {matchName: x.y.b.example}, {matchPattern: '*.y.c.example'}, {matchPattern: '**.b.example'}]}]")

    cilium web "endpointSelector: {matchLabels: {app: web}}, egress: [{toFQDNs: [{matchName: a.example}], $https}]" >pods
    cilium db "endpointSelector: {matchLabels: {app: db}}, egress: [$dns]" >>pods
    cilium nodes "nodeSelector: {}, egress: [$dns]" >>pods
    imports --select web -- <pods
    assert_stderr --partial 'no rules.dns lets the pods look it up'
    manifest cilium.io/v2 CiliumClusterwideNetworkPolicy all "endpointSelector: {}, egress: [$dns]" >>pods
    imports --strict --select web -- 'allow a.example tcp 443' <pods
}

@test "a rule for the cluster's DNS lets address rules look names up" {
    local -r block='{to: [{ipBlock: {cidr: 192.0.2.0/24}}]}' port='ports: [{port: 53, protocol: UDP}]'
    local -r pods='namespaceSelector: {}, podSelector: {matchLabels: {k8s-app'

    imports --strict -- 'allow 192.0.2.0/24' 'allow @internet udp 53' \
        < <(kubernetes a "egress: [$block, {$port, to: [{$pods: kube-dns}}}]}]")
    run_egressctl explain --address 192.0.2.7 imported.policy a.example
    denies a.example
    imports -- 'allow 192.0.2.0/24' < <(kubernetes a "egress: [$block, {$port, to: [{$pods: other}}}]}]")
    imports -- 'allow 192.0.2.0/24' \
        < <(cilium a "egress: [{toCIDR: [192.0.2.0/24]}, $(lookups '{matchName: a.example}')]")
}

@test "a denial inside nested lists counts, and an IPv6 block opens no IPv4" {
    imports -- 'allow 192.0.2.0/24' 'deny 192.0.2.9' <<END
$(cilium a 'egress: [{toCIDR: [192.0.2.0/24]}]')
---
{kind: List, items: [{kind: List, items: [$(cilium b 'egressDeny: [{toCIDR: [192.0.2.9]}]' | tail -n 1)]}]}
END
    kubernetes a 'egress: [{to: [{ipBlock: {cidr: "::/0", except: ["::fffe:0:0/96"]}}]}]' |
        egressctl import >imported.policy
    allows '[2001:db8::7]'
    denies 192.0.2.7
}
