apiVersion: apps/v1
kind: Deployment
metadata:
  name: cytodist-api
spec:
  replicas: 2
  selector:
    matchLabels: {app: cytodist, component: api}
  template:
    metadata:
      labels: {app: cytodist, component: api}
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
        - name: api
          image: cytodist
          args: [serve, --host, 0.0.0.0, --port, "8000", --workers, "0"]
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
          ports:
            - {name: http, containerPort: 8000}
          startupProbe: # On another kind of processor than the build's, a pod first compiles the solvers.
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz/api, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 10Gi}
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
---
apiVersion: v1
kind: Service
metadata:
  name: cytodist-api
spec:
  selector: {app: cytodist, component: api}
  ports:
    - {name: http, port: 8000, targetPort: http}
