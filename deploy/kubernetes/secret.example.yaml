# Copy this file to a place outside the repository, fill it in, and apply the copy. The kustomization leaves it out.
apiVersion: v1
kind: Secret
metadata:
  name: cytodist
stringData:
  # For both Redis servers. It goes into a URL, so make it with `openssl rand -hex 24`.
  REDIS_PASSWORD: ""
  # docs/containers.md lists the grants that the role needs.
  CYTODIST_DATABASE_URL: postgresql://cytodist:PASSWORD@postgres.example.invalid:5432/cytodist
  # A key that may list the bucket, and read, write and delete under the prefix in CYTODIST_STORAGE_URL.
  AWS_ACCESS_KEY_ID: ""
  AWS_SECRET_ACCESS_KEY: ""
