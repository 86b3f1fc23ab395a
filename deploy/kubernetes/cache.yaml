# The cache. When it is full, it drops the entries that were used least recently.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cytodist-cache
spec:
  replicas: 1
  strategy: {type: Recreate} # Two servers must never answer under one name.
  selector:
    matchLabels: {app: cytodist, component: cache}
  template:
    metadata:
      labels: {app: cytodist, component: cache}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: cache
          image: redis:7.2-alpine
          command: [sh, -ec]
          args:
            - >-
              exec redis-server --save "" --maxmemory 1gb --maxmemory-policy allkeys-lru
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
            requests: {cpu: 100m, memory: 1Gi}
            limits: {cpu: "1", memory: 1536Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: cytodist-cache
spec:
  selector: {app: cytodist, component: cache}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
