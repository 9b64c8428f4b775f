# docs/guides/kubernetes.md explains these values. You must give image.repository, settings.kafka and settings.redis.

image:
  repository: ""
  # The chart's appVersion by default. A digest, if given, decides which image runs.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
# Labels for every object.
commonLabels: {}

# Any setting of docs/reference/settings.md, by its name, for both daemons. A value is a text, a number, a switch
# or a list. These go into a ConfigMap, so the chart refuses secrets here.
settings: {}
#  kafka: [broker-1:9093, broker-2:9093]
#  redis: redis://redis:6379

# Settings that name a file, each with the key of an existing Secret that has the file's content.
secretFiles: {}
#  kafka-password-file: {name: kafka-login, key: password}
#  kafka-ca: {name: kafka-tls, key: ca.crt}
#  redis-password-file: {name: redis-login, key: password}

# Listen on IPv6 as well as IPv4. Turn it on if the pods' first address is IPv6.
ipv6: false

dispatcher:
  replicas: 2
  # What is given here replaces the value of the same name above, for dispatchers alone.
  image: {}
  settings: {}
  secretFiles: {}

  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

  # These meet the Pod Security Standard `restricted`. 900 is the user of compose/Dockerfile.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 900
    runAsGroup: 900
    fsGroup: 900
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}

  # The port has the dashboard, which asks for no password and shows every tenant's names.
  service:
    type: ClusterIP
    annotations: {}

  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1

  # The workers below have these keys too, with the same meaning.

  # No pod gets the account's token, since neither daemon calls Kubernetes.
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  # Only /readyz fails while Kafka or Redis is down, so an outage restarts nothing.
  startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
  livenessProbe: {periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
  readinessProbe: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 2}
  # A constraint without a labelSelector applies to the pods of this Deployment.
  topologySpreadConstraints:
    - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
    - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  runtimeClassName: ""
  podLabels: {}
  podAnnotations: {}
  # Variables for other purposes than settings, such as https_proxy.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  initContainers: []

worker:
  # It is ignored while autoscaling is on.
  replicas: 2
  # What is given here replaces the value of the same name above, for workers alone.
  image: {}
  settings: {}
  secretFiles: {}
  #  s3-credentials-file: {name: s3-login, key: credentials}

  # The content of the files that the settings `profiles` and `languages` name.
  profiles: {}
  languages: {}

  # Sandboxes count toward these. Unless you set `slots`, a worker has two for each CPU of its limit, or else of
  # its request. Unless you set `memory-mib`, its sandboxes are held safely below the memory limit.
  resources:
    requests: {cpu: 1}
    limits: {memory: 4Gi}

  # How long a stopping worker waits for its sessions to end.
  drainSeconds: 3600
  # By default it is drainSeconds, plus the setting max-timeout-ms for a job that starts at the last moment,
  # plus a minute. A pod that has finished its work ends at once.
  terminationGracePeriodSeconds: null

  # The folder for temporary files, toolchain caches and imported images. It ends with the pod.
  state:
    emptyDir: {}
    # The spec of a PersistentVolumeClaim for each pod, in place of the emptyDir.
    volumeClaim: {}

  # The workers on a node claim their sandboxes' user ids through locks on the node's empty file
  # /run/sandq-uids.lock. Without that file, sandboxes of different pods share the kernel's quotas for a user.
  shareUidLock: true

  endpoints:
    enabled: false
    # Where browsers reach one worker. $(POD_NAME) and $(POD_IP) stand for the pod's name and address.
    # The default is the pod's address and port 8100.
    url: ""

  # The native runtime makes namespaces, mounts and cgroups, which the container runtime's profiles forbid.
  # Each sandbox has a seccomp filter of its own, and its jobs have no capability. The worker uses these:
  #   SYS_ADMIN                 for mounts and namespaces
  #   SETUID, SETGID, SETPCAP   to give each sandbox its own user
  #   CHOWN, KILL               to hand that user its cgroup, and to end its processes
  #   SYS_CHROOT, SYS_PTRACE    for warm Python, which joins a sandbox's namespaces
  #   DAC_OVERRIDE, SETFCAP     for writable roots, and for volumes that root does not own
  podSecurityContext:
    runAsUser: 0
    runAsGroup: 0
  securityContext:
    readOnlyRootFilesystem: true
    seccompProfile: {type: Unconfined}
    appArmorProfile: {type: Unconfined}
    seLinuxOptions: {type: spc_t}
    capabilities:
      drop: [ALL]
      add: [CHOWN, DAC_OVERRIDE, KILL, SETFCAP, SETGID, SETPCAP, SETUID, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]

  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1

  serviceAccount:
    create: true
    name: ""
    annotations: {}
  startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
  livenessProbe: {periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
  readinessProbe: {periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 2}
  topologySpreadConstraints:
    - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
    - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  runtimeClassName: ""
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  initContainers: []

# The autoscaler keeps enough workers for each of three things: the waiting and running jobs, the sessions, and the
# memory in use.
autoscaling:
  enabled: false
  # hpa reads external metrics from an adapter, and keda asks Prometheus.
  kind: hpa
  # Only keda can scale to 0.
  minReplicas: 1
  maxReplicas: 10
  sessionsPerWorker: 20
  # How much of their memory the workers' sandboxes use on average. Near 87, a worker takes no new work.
  memoryPercent: 70
  # The labels that select this release's series. By default they are `namespace` and `app_kubernetes_io_instance`.
  seriesLabels: {}
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 0
      policies:
        - {type: Percent, value: 100, periodSeconds: 60}
        - {type: Pods, value: 4, periodSeconds: 60}
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Percent, value: 10, periodSeconds: 120}
        - {type: Pods, value: 1, periodSeconds: 120}
  hpa:
    # The names that the adapter serves. An HPA adds up a metric's series, so it must not read sandq's own.
    demandMetric: sandq_demand_slots_max
    sessionsMetric: sandq_cluster_sessions_max
    memoryMetric: sandq_memory_percent_sum
  keda:
    # Prometheus's URL.
    serverAddress: ""
    # More metadata for the triggers, such as authModes, and the TriggerAuthentication that goes with it.
    metadata: {}
    authenticationRef: {}

metrics:
  # The prometheus.io/* annotations on the pods. They are left out where there is a PodMonitor.
  annotations: true
  # It needs the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}
    interval: 15s

# Only these peers reach the port that has the metrics and the dashboard. Probes and port-forwarding still work.
networkPolicy:
  enabled: true
  from:
    - namespaceSelector: {}
      podSelector:
        matchLabels: {app.kubernetes.io/name: prometheus}
