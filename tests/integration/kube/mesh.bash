# shellcheck shell=bash
# Pods with an init container that redirects their connections, and a sidecar that passes them on.

make_mesh_image() {
    local -r root=$CLUSTER/root
    local file

    for file in /usr/sbin/nft $(ldd /usr/sbin/nft | grep -oP '/\S+(?= \(0x)'); do
        install -D "$file" "$root$file"
    done
    install -D "$BUILD/tests/clients/sidecar_musl" "$root/usr/sbin/sidecar"
    cat >"$root/rules" <<END
table inet mesh {
    chain output {
        type nat hook output priority -100
        meta skuid != 1337 oifname != lo tcp dport 1-65535 redirect to :15001
    }
}
END
    _pack_image mesh:1 "$root" '{"Env": ["PATH=/usr/sbin"]}'
    ctr --namespace k8s.io images import "$CLUSTER/mesh.image"
}

# mesh_pod_json NAMESPACE/NAME [JQ]
mesh_pod_json() {
    pod_json "$1" '.spec.initContainers = [
        {name: "redirect", image: "localhost/mesh:1", command: ["nft", "-f", "/rules"],
         securityContext: {capabilities: {add: ["NET_ADMIN", "NET_RAW"]}}},
        {name: "sidecar", image: "localhost/mesh:1", command: ["sidecar", "15001"], restartPolicy: "Always",
         securityContext: {runAsUser: 1337}}] | '"${2:-.}"
}

# sidecar_passed NAMESPACE/NAME 'ADDRESS PORT'
sidecar_passed() {
    kubectl -n "${1%/*}" logs "${1#*/}" -c sidecar | grep -Fx -- "$2"
}

# echoes_through_sidecar NAMESPACE/NAME ADDRESS
echoes_through_sidecar() {
    [[ $(in_pod "$1" sh -c "echo hello | nc $2 7") == hello ]] && sidecar_passed "$1" "$2 7"
}
