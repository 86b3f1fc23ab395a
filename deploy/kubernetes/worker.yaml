# A worker has no port, and so no probes. It restarts its own processes, and /readyz tells whether any worker lives.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cytodist-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: cytodist, component: worker}
  template:
    metadata:
      labels: {app: cytodist, component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 60
      containers:
        - name: worker
          image: cytodist
          args: [worker]
          envFrom:
            - configMapRef: {name: cytodist}
            - secretRef: {name: cytodist}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: cytodist, key: REDIS_PASSWORD}
            - name: CYTODIST_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@cytodist-redis:6379
            - name: CYTODIST_CACHE_URL
              value: redis://:$(REDIS_PASSWORD)@cytodist-cache:6379
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 10Gi}
            limits: {cpu: "2", memory: 8Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          emptyDir: {sizeLimit: 30Gi}
