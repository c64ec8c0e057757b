# One PostgreSQL, with no replica and no backup. If you already run one, delete
# this file and change WEIR_DATABASE.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir-postgres
spec:
  serviceName: weir-postgres
  replicas: 1
  selector:
    matchLabels: {app: weir-postgres}
  template:
    metadata:
      labels: {app: weir-postgres}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:15
          env:
            - {name: POSTGRES_USER, value: weir}
            - {name: POSTGRES_DB, value: weir}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: weir, key: postgres-password}}
            # A folder of its own, since a new volume may hold lost+found.
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, weir]}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-postgres
spec:
  clusterIP: None
  selector: {app: weir-postgres}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
