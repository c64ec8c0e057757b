# One Redis that keeps nothing on disk, and evicts when it is full. Rates then start
# afresh, and weir restores quotas from the ledger in PostgreSQL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-redis
spec:
  replicas: 1
  strategy: {type: Recreate} # two at once would count apart
  selector:
    matchLabels: {app: weir-redis}
  template:
    metadata:
      labels: {app: weir-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7
          args: [--requirepass, "$(REDIS_PASSWORD)", --save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-ttl]
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: weir, key: redis-password}}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-redis
spec:
  selector: {app: weir-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
