# The queue. It must never evict a key. It needs no disk, because jobs are recorded in the database.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cytodist-redis
spec:
  replicas: 1
  strategy: {type: Recreate} # Two servers must never answer under one name.
  selector:
    matchLabels: {app: cytodist, component: redis}
  template:
    metadata:
      labels: {app: cytodist, component: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.2-alpine
          command: [sh, -ec]
          args:
            - >-
              exec redis-server --save "" --maxmemory-policy noeviction
              --requirepass "${REDIS_PASSWORD:?Set REDIS_PASSWORD in the Secret}"
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: cytodist, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: cytodist-redis
spec:
  selector: {app: cytodist, component: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
