# Three replicas in front of a Service named api. CI does not apply these files.
#
# Build the image from deploy/Dockerfile, push it to your registry and name it
# below. Then, with the key that signs your tokens in JWT_SECRET:
#
#   kubectl create secret generic weir \
#     --from-literal=admin-token="$(openssl rand -hex 24)" \
#     --from-literal=redis-password="$(openssl rand -hex 24)" \
#     --from-literal=postgres-password="$(openssl rand -hex 24)" \
#     --from-literal=jwt-secret="$JWT_SECRET"
#   kubectl apply -f deploy/kubernetes/
#   kubectl port-forward service/weir-admin 9090
apiVersion: v1
kind: ConfigMap
metadata:
  name: weir-policy
data:
  policy.yaml: |
    version: 1
    mode: shadow
    algorithm: fixed-window

    # Name your ingress's addresses, or all callers without a token share its budget.
    # trusted_proxies: [10.0.0.0/24]

    identity:
      - jwt:
          secret_env: JWT_SECRET
          application: client_id
          person: sub

    categories:
      default:
        limit: 60/minute
        tiers:
          verified: 600/minute

    verification:
      tier: verified
      via: [console]
---
# Each pod has a volume, where the ledger waits while PostgreSQL is away. Scale down
# only while weir_ledger_waiting_bytes is near 0, or that waits until the pod is back.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir
spec:
  serviceName: weir-pods
  replicas: 3
  podManagementPolicy: Parallel # no pod waits for another to start; updates are still one at a time
  selector:
    matchLabels: {app: weir}
  template:
    metadata:
      labels: {app: weir}
    spec:
      # Longer than the drain's delay and timeout, and 8 seconds to save the ledger.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add WEIR_* variables
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532 # the image's, so that it can write to the volume
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: weir}
      containers:
        - name: weir
          image: weir
          env:
            - {name: WEIR_UPSTREAM, value: "http://api:80"}
            - {name: WEIR_POLICY, value: /etc/weir/policy.yaml}
            - {name: WEIR_LISTEN, value: ":8080"}
            - {name: WEIR_ADMIN_LISTEN, value: ":9090"}
            - {name: WEIR_LOG_FORMAT, value: json}
            - {name: WEIR_DRAIN_DELAY, value: 5s}
            - {name: WEIR_DRAIN_TIMEOUT, value: 20s}
            # One token for all replicas, so that a sign-in holds on each.
            - name: WEIR_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: weir, key: admin-token}}
            - name: JWT_SECRET
              valueFrom: {secretKeyRef: {name: weir, key: jwt-secret}}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: weir, key: redis-password}}
            # Without it, three replicas triple every limit.
            - {name: WEIR_REDIS, value: "redis://:$(REDIS_PASSWORD)@weir-redis:6379"}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: weir, key: postgres-password}}
            - {name: WEIR_DATABASE, value: "postgres://weir@weir-postgres:5432/weir"}
            - {name: WEIR_LEDGER_DIR, value: /data/weir-ledger}
          ports:
            - {name: api, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a file mounted by subPath is never updated.
            - {name: policy, mountPath: /etc/weir, readOnly: true}
            - {name: ledger, mountPath: /data}
      volumes:
        - name: policy
          configMap: {name: weir-policy}
  volumeClaimTemplates:
    - metadata:
        name: ledger
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi} # weir uses up to 4 GiB
---
# A StatefulSet needs one. Prometheus can find each pod by it.
apiVersion: v1
kind: Service
metadata:
  name: weir-pods
spec:
  clusterIP: None
  selector: {app: weir}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: weir}
---
# Point your ingress here.
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  selector: {app: weir}
  ports:
    - {name: api, port: 80, targetPort: api}
---
# The dashboard, the admin API and the metrics. It has no TLS: keep it inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: weir-admin
spec:
  selector: {app: weir}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
