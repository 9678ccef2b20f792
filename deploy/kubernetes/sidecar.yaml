# An application with the agent as a native sidecar (Kubernetes 1.29 or later).
# Replace the two images, and first create the secret "spystats" with the keys db-url and token; see docs/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: spystats
data:
  config.toml: |
    [agent]
    state_dir = "/var/lib/spystats"
    max_spool = "2GiB"
    shutdown_timeout = "20s"

    [http]
    listen = "0.0.0.0:8127"  # the kubelet probes the pod's address
    token_file = "/run/secrets/spystats/token"

    [[collectors]]
    type = "statsd"          # on localhost:8125, which the pod's containers share

    [[sinks]]
    type = "mysql"
    url_file = "/run/secrets/spystats/db-url"
    pool_size = 2
---
# A StatefulSet, so that a replaced pod finds its spool again.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  serviceName: shop
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # The application stops first. This is 30s for it, and 30s for the agent to deliver.
      terminationGracePeriodSeconds: 60
      # A Service named spystats would otherwise add SPYSTATS_ variables to each container.
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        - name: spystats
          image: spystats:0.1.0
          restartPolicy: Always
          env:
            - {name: SPYSTATS_CONFIG, value: /etc/spystats/config.toml}
          ports:
            - {name: spystats, containerPort: 8127}
          # The application starts once this passes, so its first datagram is heard.
          startupProbe:
            httpGet: {path: /readyz, port: 8127}
            periodSeconds: 1
            failureThreshold: 120
          # There is no readiness probe: it would take the application out of service along with its metrics.
          livenessProbe:
            httpGet: {path: /healthz, port: 8127}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: spystats-state, mountPath: /var/lib/spystats}
            - {name: spystats-config, mountPath: /etc/spystats, readOnly: true}
            - {name: spystats-secret, mountPath: /run/secrets/spystats, readOnly: true}
      containers:
        - name: shop
          image: shop:1.0
          env:
            - {name: SPYSTATS_URL, value: "http://127.0.0.1:8127"}
            - name: SPYSTATS_TOKEN
              valueFrom:
                secretKeyRef: {name: spystats, key: token}
      volumes:
        - name: spystats-config
          configMap: {name: spystats}
        - name: spystats-secret
          secret: {secretName: spystats, defaultMode: 288}  # 0440
  volumeClaimTemplates:
    - metadata:
        name: spystats-state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 3Gi}  # max_spool, and room for its write-ahead log
