# docs/clusters.md explains these. The chart runs no Redis, PostgreSQL or S3: bring your own.

# Required. Build it from the Dockerfile, with the extras web, postgres, s3 and a TensorRT.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret that you made. Each of its keys becomes a variable in every pod. It must have
# TRTQ_BROKER_URL, TRTQ_DATABASE_URL, TRTQ_ARTIFACTS_URL and TRTQ_DASHBOARD_TOKEN.
secret: trtq

# Further variables for every pod, such as TRTQ_LEASE: 30s.
env: {}

# For a role that may use the bucket in place of a key. By default, the namespace's own account.
serviceAccountName: ""

# Further volumes for every pod, such as a private CA's certificate.
volumes: []
volumeMounts: []

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }

# Whether `helm upgrade` first runs `trtq db upgrade`. Back up the database before you set it.
upgradeDatabase: false

server:
  image: "" # A smaller one will do, with no TensorRT.
  replicas: 1
  resources:
    requests: { cpu: 250m, memory: 512Mi }
  nodeSelector: {}
  tolerations: []
  serviceType: ClusterIP
  ingress:
    host: "" # With none, there is no Ingress.
    className: ""
    tlsSecret: ""
    # ingress-nginx refuses a body over 1 MB by default. Other controllers have keys of their own.
    annotations:
      nginx.ingress.kubernetes.io/proxy-body-size: "0"
      nginx.ingress.kubernetes.io/proxy-request-buffering: "off"

scheduler:
  enabled: true
  image: ""
  resources:
    requests: { cpu: 100m, memory: 512Mi }
  nodeSelector: {}
  tolerations: []

# One pool for each kind of GPU. Its workers get the label pool=NAME. For example:
#
#   pools:
#     h100:
#       nodeSelector: { nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3 }
#       autoscaling: { maxReplicas: 8 }
#     l4:
#       nodeSelector: { nvidia.com/gpu.product: NVIDIA-L4 }
#       replicas: 2
pools: {}

# What a pool has unless it says otherwise.
poolDefaults:
  image: ""
  replicas: 1 # With autoscaling, the fewest.
  gpu: nvidia.com/gpu # The resource of which a worker takes one. Empty for a pool with no GPU.
  # Both the request and the limit, so that a worker knows its share and keeps it.
  resources: { cpu: 4, memory: 16Gi }
  # How long the jobs in hand may go on when a pod is told to stop. Then they are handed back.
  drainSeconds: 3570
  toolchains: [] # pip requirements, installed at each start of a pod.
  labels: {}
  allowCode: false
  args: [] # Further flags of `trtq worker`.
  autoscaling: # Needs KEDA.
    maxReplicas: 0 # 0 turns it off.
    jobsPerWorker: 8
    idleSeconds: 600 # How long the queue must stay short before a worker goes.
  nodeSelector: {}
  affinity: {}
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
  runtimeClassName: ""
  priorityClassName: ""
