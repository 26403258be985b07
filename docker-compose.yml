# docs/docker.md says how to start this.
name: gradclinic

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  init: true
  restart: unless-stopped

x-build: &build
  context: .
  dockerfile: docker/Dockerfile
  args:
    TORCH_INDEX_URL: ${GRADCLINIC_TORCH_INDEX_URL:-}

x-settings: &settings
  GRADCLINIC_REDIS_URL: redis://:${REDIS_PASSWORD:?make one with openssl rand -hex 24}@redis:6379/0
  GRADCLINIC_MAX_MEMORY_MB: ${GRADCLINIC_MAX_MEMORY_MB:-4096}
  GRADCLINIC_MAX_TIMEOUT_S: ${GRADCLINIC_MAX_TIMEOUT_S:-}
  GRADCLINIC_RETENTION_DAYS: ${GRADCLINIC_RETENTION_DAYS:-}
  GRADCLINIC_GPU_WAIT_S: ${GRADCLINIC_GPU_WAIT_S:-}
  GRADCLINIC_MAX_QUEUED: ${GRADCLINIC_MAX_QUEUED:-}
  GRADCLINIC_LEASE_S: ${GRADCLINIC_LEASE_S:-}
  GRADCLINIC_MAX_ATTEMPTS: ${GRADCLINIC_MAX_ATTEMPTS:-}
  GRADCLINIC_LOG_FORMAT: ${GRADCLINIC_LOG_FORMAT:-}

x-webhooks: &webhooks
  GRADCLINIC_DISCOURSE_CATEGORIES: ${GRADCLINIC_DISCOURSE_CATEGORIES:-}
  GRADCLINIC_DISCOURSE_WEBHOOK_SECRET: ${GRADCLINIC_DISCOURSE_WEBHOOK_SECRET:-}
  GRADCLINIC_GITHUB_REPOSITORIES: ${GRADCLINIC_GITHUB_REPOSITORIES:-}
  GRADCLINIC_GITHUB_WEBHOOK_SECRET: ${GRADCLINIC_GITHUB_WEBHOOK_SECRET:-}

services:
  redis:
    <<: *confined
    build: { <<: *build, target: redis }
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:?make one with openssl rand -hex 24}
      REDIS_MEMORY_MB: ${GRADCLINIC_STORE_MEMORY_MB:-2048}
    volumes: [store:/data]
    networks: [inner]

  api:
    <<: *confined
    build: { <<: *build, target: api }
    environment:
      <<: [*settings, *webhooks]
      # The API refuses to start without keys, unless it is told to be public.
      GRADCLINIC_API_KEYS: ${GRADCLINIC_API_KEYS:-}
      GRADCLINIC_PUBLIC: ${GRADCLINIC_PUBLIC:-}
      GRADCLINIC_PUBLIC_URL: ${GRADCLINIC_PUBLIC_URL:-}
      GRADCLINIC_TRUSTED_PROXIES: ${GRADCLINIC_TRUSTED_PROXIES:-}
      GRADCLINIC_ALLOWED_HOSTS: ${GRADCLINIC_ALLOWED_HOSTS:-}
      GRADCLINIC_MAX_JOBS_PER_CLIENT: ${GRADCLINIC_MAX_JOBS_PER_CLIENT:-}
      GRADCLINIC_MAX_JOBS_PER_MINUTE: ${GRADCLINIC_MAX_JOBS_PER_MINUTE:-}
      GRADCLINIC_MAX_STORED_MB_PER_CLIENT: ${GRADCLINIC_MAX_STORED_MB_PER_CLIENT:-}
    ports: ["${LISTEN_ON:-127.0.0.1:8000}:8000"]
    tmpfs: ["/tmp:size=64m"]
    networks: [inner, outer]
    depends_on:
      redis: { condition: service_healthy }

  bot:
    <<: *confined
    profiles: [bot]
    build: { <<: *build, target: bot }
    environment:
      <<: [*settings, *webhooks]
      GRADCLINIC_PUBLIC_URL: ${GRADCLINIC_PUBLIC_URL:-}
      GRADCLINIC_DISCOURSE_URL: ${GRADCLINIC_DISCOURSE_URL:-}
      GRADCLINIC_DISCOURSE_USERNAME: ${GRADCLINIC_DISCOURSE_USERNAME:-}
      GRADCLINIC_DISCOURSE_API_KEY: ${GRADCLINIC_DISCOURSE_API_KEY:-}
      GRADCLINIC_DISCOURSE_USER_API_KEY: ${GRADCLINIC_DISCOURSE_USER_API_KEY:-}
      GRADCLINIC_DISCOURSE_UNASKED_CATEGORIES: ${GRADCLINIC_DISCOURSE_UNASKED_CATEGORIES:-}
      GRADCLINIC_DISCOURSE_POLL_S: ${GRADCLINIC_DISCOURSE_POLL_S:-}
      GRADCLINIC_GITHUB_API_URL: ${GRADCLINIC_GITHUB_API_URL:-}
      GRADCLINIC_GITHUB_USERNAME: ${GRADCLINIC_GITHUB_USERNAME:-}
      GRADCLINIC_GITHUB_TOKEN: ${GRADCLINIC_GITHUB_TOKEN:-}
      GRADCLINIC_BOT_RUNS_PER_HOUR: ${GRADCLINIC_BOT_RUNS_PER_HOUR:-}
      GRADCLINIC_BOT_DRY_RUN: ${GRADCLINIC_BOT_DRY_RUN:-}
    networks: [inner, outer]
    depends_on:
      redis: { condition: service_healthy }

  worker: &worker
    <<: *confined
    build: { <<: *build, target: worker }
    environment:
      <<: *settings
      # One job a container, so that the limits below are that job's hard ones. Scale by replicas.
      GRADCLINIC_WORKERS: 1
      # Without its profiles, the worker stops with the remedy instead of taking the weaker tier.
      GRADCLINIC_SANDBOX: ${GRADCLINIC_SANDBOX:-namespaces,single-use}
    security_opt:
      - no-new-privileges:true
      - seccomp=docker/seccomp.json
      - apparmor=gradclinic-worker
      - systempaths=unconfined
    tmpfs: ["/tmp:size=512m"]
    mem_limit: ${WORKER_MEMORY:-6g}
    pids_limit: 512
    cpus: ${WORKER_CPUS:-1}
    stop_grace_period: 60s
    networks: [inner]
    depends_on:
      redis: { condition: service_healthy }

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      <<: *build
      target: worker
      args:
        TORCH_INDEX_URL: ${GRADCLINIC_GPU_TORCH_INDEX_URL:-}
    command: [gradclinic, worker, --device, cuda]
    # A CUDA context takes the host's memory too.
    mem_limit: ${GPU_WORKER_MEMORY:-10g}
    deploy:
      resources:
        reservations:
          devices:
            # Not the `nvidia` driver, whose mounts over /proc deny the sandbox a new one.
            - driver: cdi
              device_ids: ["nvidia.com/gpu=${GPU:-0}"]
              capabilities: [gpu]

networks:
  inner: { internal: true }
  outer: {}

volumes:
  store: {}
