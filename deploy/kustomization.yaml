# A pool of nodes on Kubernetes. docs/reference/containers.md#a-pool-on-kubernetes explains it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml

images:
  - name: shadowclone-hub
    newName: registry.example.com/shadowclone-hub
    newTag: "1"

# Its name ends in a hash of these files, so a change to one restarts the pods.
configMapGenerator:
  - name: shadowclone-hub
    files:
      - node.toml
      - gitconfig
