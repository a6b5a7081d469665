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
