# shellcheck shell=bash disable=SC2016,SC2034,SC2154  # Shares variables with the lab and the tests.
# Pods whose requests are inspected, in an image that knows nothing of egressctl.

VALUE=ghp_MadeUpForTheLab0123456789abcdefghijkl
VAULT=vault.servers.svc.cluster.local
BROKERED=('allow read https://allowed.test' 'ask POST https://allowed.test/echo/body' 'allow other.test'
    'secret TOKEN for allowed.test github.com' 'allow read https://github.com'
    'secret ABSENT for other.test optional' "allow read https://$VAULT:8443 private"
    "allow $VAULT tcp 9443 tls private")

# It trusts the lab's authority by its store, and "own" by a variable. "company" is the relay's to trust.
_make_clients_image() {
    local -r root=$CLUSTER/root programs=(/usr/bin/{curl,git,openssl} /usr/lib/git-core/git-remote-https)
    local file applet

    for file in "${programs[@]}" /bin/busybox $(ldd "${programs[@]}" | grep -oP '/\S+(?= \(0x)' | sort -u); do
        install -D "$file" "$root$file"
    done
    for applet in sh cat env sleep true; do
        ln -s busybox "$root/bin/$applet"
    done
    install -D -m 644 "$LAB/tls/ca.pem" "$root/etc/ssl/certs/ca-certificates.crt"
    for file in own company; do
        make_authority "$root/$file" -subj "/CN=$file" -addext "subjectAltName=DNS:$VAULT"
    done
    kubectl -n egressctl create configmap egressctl-upstream-ca --from-file "ca.crt=$root/company.pem"
    _pack_image clients:1 "$root" '{"Env": ["PATH=/bin:/usr/bin", "SSL_CERT_FILE=/own.pem", "TOKEN=the-images-own"]}'
    ctr --namespace k8s.io images import "$CLUSTER/clients.image"
}

# client_json NAMESPACE/NAME [JQ]
client_json() {
    pod_json "$1" 'def client($name; $script): container($name; $script) | .image = "localhost/clients:1";
        .spec.containers = [client("main"; "exec sleep inf")] | '"${2:-.}"
}

# bind_secret NAME NAMESPACES KEY=VALUE: creates or replaces it.
bind_secret() {
    jq -n --arg name "$1" --arg namespaces "$2" --arg key "${3%%=*}" --arg value "${3#*=}" \
        '{apiVersion: "v1", kind: "Secret", data: {($key): ($value | @base64)}, metadata: {$name,
            labels: {"egressctl/secret": "true"}, annotations: {"egressctl/namespaces": $namespaces}}}' |
        kubectl -n egressctl apply --server-side --force-conflicts -f -
}

# The first act of each container of brokered/client is a request with its placeholder.
create_inspected_pods() {
    _make_clients_image
    install -D -m 600 <(echo the-nodes-own-value) /etc/egressctl/secrets/ABSENT
    policy brokered "${BROKERED[@]}"
    policy later 'allow allowed.test' 'allow other.test'
    namespace brokered egressctl/policy=brokered pod-security.kubernetes.io/enforce=restricted
    namespace unbound egressctl/policy=brokered
    namespace later egressctl/policy=later
    namespace servers
    bind_secret keys brokered,later "TOKEN=$VALUE"
    {
        client_json brokered/client '
            def first($name; $rest): client($name;
                "curl -sSf -H \"Authorization: Bearer $TOKEN\" https://allowed.test/echo/body?\($name) && \($rest)") +
                {env: [{name: "TOKEN", value: "the-pods-own"}], securityContext: {readOnlyRootFilesystem: true,
                    allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}}};
            .spec.securityContext = {runAsUser: 1000, runAsNonRoot: true, seccompProfile: {type: "RuntimeDefault"}} |
            .spec.initContainers = [first("side"; "exec sleep inf") + {restartPolicy: "Always"}] |
            .spec.containers = [first("main"; "exec sleep inf")]'
        client_json later/unready
        client_json later/ready '.metadata.annotations["egressctl/trust"] = "true"'
        client_json servers/vault '.spec.containers = [client("main";
            "openssl s_server -www -port 8443 -cert company.pem -key company.key &
            exec openssl s_server -www -port 9443 -cert own.pem -key own.key")]'
    } | kubectl create -f -
    kubectl -n servers create service clusterip vault --tcp 8443,9443
}

# requests NAMESPACE/NAME CURL-ARGUMENTS: through the pod's shell, so they can name its variables.
requests() {
    in_pod "$1" sh -c "curl -sS -w '%{http_code} %header{egressctl-reason}' $2" 2>&1
}

# sends_value VALUE: the far side gets that in place of the placeholder of brokered/client.
sends_value() {
    local -r mark=$SRANDOM

    requests brokered/client '-H "Authorization: Bearer $TOKEN" https://allowed.test/echo/body?'"$mark" &&
        grep -F "?$mark|" "$LAB/far/echoed" | grep -F "|authorization: Bearer $1|"
}

has_no_value() {
    [[ $(requests brokered/client '-H "Authorization: Bearer $TOKEN" https://allowed.test/echo/body') == *'502 no-secret' ]]
}
