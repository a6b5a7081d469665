#!/usr/bin/env bats
# The CNI plugin alone, in a root that holds nothing else. integration/kube.bats has it in a cluster.

load ../lab/lab

RESULT='{"cniVersion": "1.1.0", "ips": [{"address": "10.244.0.2/24"}]}'

setup() {
    lab_setup
    install -D "$BUILD/egressctl-cni" root/egressctl-cni
}

# plugin STATUS COMMAND [NAMESPACE [JQ]]: JQ changes the configuration.
plugin() {
    jq -n "{cniVersion: \"1.1.0\", name: \"lab\", type: \"egressctl-cni\", prevResult: $RESULT} | ${4:-.}" >input
    run_command "$1" env CNI_COMMAND="$2" CNI_CONTAINERID=1 CNI_NETNS=/run/netns/1 CNI_IFNAME=eth0 \
        CNI_ARGS="IgnoreUnknown=1;${3:+K8S_POD_NAMESPACE=$3;K8S_POD_NAME=pod}" \
        sh -c 'exec chroot root /egressctl-cni <input'
}

@test "it answers VERSION, and DEL, GC and STATUS succeed with no agent" {
    plugin 0 VERSION
    assert_json '.cniVersion == "1.1.0" and (.supportedVersions | index("0.3.1") and index("1.1.0"))'
    for command in DEL GC STATUS; do
        plugin 0 "$command" team 'del(.prevResult)'
        assert_output ''
    done
}

@test "with no agent, only the pods of a namespace known not to opt in pass" {
    plugin 1 ADD free
    assert_json '.code == 11 and (.msg | contains("has not seen"))'

    install -D /dev/stdin root/var/lib/egressctl/namespaces.json <<<'{"free": false, "team": true}'
    plugin 0 ADD free
    assert_json ". == $RESULT"
    plugin 0 CHECK free
    assert_output ''
    for command in ADD CHECK; do
        plugin 1 "$command" team
        assert_json '.code == 11 and (.msg | contains("egressctl is down on this node"))'
    done
    for key in policy selected; do
        plugin 1 ADD free ".runtimeConfig[\"io.kubernetes.cri.pod-annotations\"][\"egressctl/$key\"] = \"x\""
        assert_json '.code == 11'
    done

    echo '{"free": fal' >root/var/lib/egressctl/namespaces.json
    plugin 1 ADD free
}

@test "a container that is no pod passes" {
    plugin 0 ADD
    assert_json ". == $RESULT"
}

@test "bad input gets the specification's codes" {
    plugin 1 ADD team '.cniVersion = "0.2.0"'
    assert_json '.code == 1'
    plugin 1 PATCH team
    assert_json '.code == 4'
    run_command 1 env CNI_COMMAND=ADD sh -c 'exec chroot root /egressctl-cni <input'
    assert_json '.code == 4 and (.msg | contains("CNI_NETNS"))'
    plugin 1 ADD team '"text"'
    assert_json '.code == 6'
    plugin 1 ADD team 'del(.prevResult)'
    assert_json '.code == 7'
}
