#!/usr/bin/env bats
# The Helm chart and the files that are rendered from it, with no cluster.

load ../lab/lab

PATH=$PATH:$("$REPO/tests/integration/kube/programs")
MANIFESTS=$REPO/packaging/kubernetes

@test "the files that kustomize installs are what make manifests renders" {
    cp -r "$MANIFESTS" rendered
    "$MANIFESTS/render" rendered
    diff -ru "$MANIFESTS" rendered
}

@test "kustomize gives every container the image that the user names" {
    cp -r "$MANIFESTS" mine
    sed -i 's|newName: .*|newName: registry.test/mine|; s|newTag: .*|newTag: v7|' mine/kustomization.yaml
    "$MANIFESTS/render" mine
    assert_equal "$(kubectl kustomize mine | grep -oP '^[ -]*image: \K.*' | sort -u)" registry.test/mine:v7
}

# template OPTION...: sets $output to an array of the objects.
template() {
    helm template egressctl "$MANIFESTS/chart" --namespace guard "$@" >objects.yaml
    output=$(kubectl label --local -f objects.yaml rendered=yes -o json | jq -s .)
}

@test "the values become settings that the daemon takes, with each Secret in a file" {
    template --values - <<'END'
sinks:
  journal: true
  syslog: {address: "tcp://[2001:db8::5]:514", facility: local3}
  otlp: {endpoint: "https://collector.test:4318", headersSecret: a, caSecret: b, certificateSecret: c}
metrics: {enabled: true, address: "::"}
proxy: {urlSecret: d, noProxy: [.svc.cluster.local, 10.0.0.0/8]}
settings: {rotate-size: 2M, keep-files: 0, keep-for: 90d, event-rate: 10000000}
END
    pod=$(jq '.[] | select(.kind == "DaemonSet").spec.template' <<<"$output")
    settings=$(jq -r '.metadata.annotations["egressctl/daemon.conf"]' <<<"$pod")
    assert_equal "$(wc -l <<<"$settings")" 15
    jq -e 'any(.spec.volumes[]; .hostPath.path == "/etc/egressctl")' <<<"$pod"
    assert_equal "$(grep -oP '/etc/egressctl-chart/\K.*' <<<"$settings")" \
        "$(jq -r '.spec.volumes[].projected.sources[]?.secret.items[]?.path' <<<"$pod")"

    mkdir -p "$EGRESSCTL_DIR"/{otlp,proxy}
    echo 'Authorization: made-up' >"$EGRESSCTL_DIR/otlp/headers"
    echo http://me:made-up@proxy.test:3128 >"$EGRESSCTL_DIR/proxy/url"
    echo "${settings//\/etc\/egressctl-chart/$EGRESSCTL_DIR}" >"$EGRESSCTL_DIR/daemon.conf"
    run_egressctl '?' doctor
    assert_output --partial 'daemon.conf is valid'
}

@test "the chart follows the release's namespace and the nodes' layout, and keeps a policy's text" {
    printf '# "a": {{ b }}\nallow a.test\n' >policy
    template --set-file policies.web=policy --set 'imagePullSecrets[0].name=registry' \
        --set directories.kubelet=/data/kubelet,directories.cniPlugins=/data/bin,nodeSelector.pool=agents
    assert_json '[.. | .namespace? | strings] | unique == ["guard"]'
    assert_json '[.[].spec.template.spec | values | .imagePullSecrets[0].name] | unique == ["registry"]'
    assert_json '.[] | select(.kind == "DaemonSet").spec.template.spec | .nodeSelector.pool == "agents" and
        ([.volumes[].hostPath.path] | contains(["/data/kubelet/pods", "/data/bin", "/etc/egressctl"]))'
    jq -j '.[] | select(.metadata.name == "web").data.policy' <<<"$output" | diff policy -
}

@test "the chart refuses a typo, a password outside a Secret, and a value that would add a setting" {
    for value in metric.enabled=true sinks.otlp.endpont=http://a.test settings.keepfor=1d \
        proxy.url=http://me:made-up@proxy.test sinks.otlp.endpoint=https://me:made-up@a.test \
        $'proxy.url=proxy.test\njournal=yes' policies.Web=x; do
        run_command 1 helm template "$MANIFESTS/chart" --set "$value"
        assert_stderr --partial schema
    done
    run_command 1 helm template "$MANIFESTS/chart" --set proxy.url=proxy.test,proxy.urlSecret=a
    assert_stderr --partial 'not both'
}

@test "a value keeps the trail off standard output" {
    template --set trail.stdout=false
    assert_json '.[] | select(.kind == "DaemonSet").spec.template.spec.containers[0].command[-1] == "--no-trail"'
}
