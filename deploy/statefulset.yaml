apiVersion: apps/v1
kind: StatefulSet
metadata:
  # The pool's name. Its pods, pool-0 and so on, join under their own names.
  name: pool
spec:
  replicas: 3
  podManagementPolicy: Parallel
  # A volume may hold work that is nowhere else.
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  selector:
    matchLabels:
      app.kubernetes.io/name: shadowclone-hub
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shadowclone-hub
    spec:
      # Kubernetes allows `procMount: Unmasked` only in a user namespace of the pod's own.
      hostUsers: false
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A node takes up to 30 s to save its clones and report them.
      terminationGracePeriodSeconds: 45
      # No seccomp profile is named, since RuntimeDefault stops the sandbox.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each start would open the node's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: node
          image: shadowclone-hub
          args: [shadowclone-hub, link, --config, /run/config/node.toml]
          envFrom:
            - secretRef:
                name: shadowclone-hub
          securityContext:
            # The sandbox mounts its own /proc, which the kernel refuses while this one is masked.
            procMount: Unmasked
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 500m
              memory: 2Gi
            limits:
              memory: 8Gi
          volumeMounts:
            - name: home
              mountPath: /home/clone
            - name: tmp
              mountPath: /tmp
            - name: config
              mountPath: /run/config
            - name: config
              mountPath: /etc/gitconfig
              subPath: gitconfig
      volumes:
        - name: tmp
          emptyDir: {}
        - name: config
          configMap:
            name: shadowclone-hub
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
