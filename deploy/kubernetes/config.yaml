# Any CYTODIST_* or AWS_* setting that is no secret goes here. Pods read it when they start.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cytodist
data:
  CYTODIST_STORAGE_URL: s3://your-bucket/cytodist # The bucket must exist.
  AWS_REGION: us-east-1
  # AWS_ENDPOINT_URL: https://s3.example.org # Only for a server other than Amazon's.
  CYTODIST_MAX_MEMORY_BYTES: "6442450944" # 6 GiB. Keep it below the memory limit of the pods.
  CYTODIST_COPY_BYTES: "10737418240" # 10 GiB. Keep it well below the size limit of their data directories.
