# Make the Secret first, as secret.example.yaml describes. Then run: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [config.yaml, redis.yaml, cache.yaml, api.yaml, worker.yaml]
images:
  - name: cytodist
    newName: cytodist # Put the name and the tag under which you pushed the image here.
    newTag: latest
