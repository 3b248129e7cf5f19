# yaml-language-server: $schema=../schema/policies.schema.json
default: standard

ceilings:
  retries: 20
  memory: 64Gi

select:
  - policy: training
    namespaces: [ml]
    labels: {example.com/kind: training}

policies:
  standard:
    user_limit: 2
    backoff: {initial: 10s, max: 5m}
    rules:
      - name: bad-usage
        when:
          exit_codes: {one_of: [2, 64-78]}
        action: give_up
      - name: artifact-store
        when:
          message: "connection reset|503 Slow Down"
        fault: system
        limit: 5
        backoff: {initial: 1m}

  training:
    deadline: 2d
    max_wasted_time: 12h
    throttle: {}
    placement:
      avoid_domain: {label: topology.kubernetes.io/zone, after: 3}
    remedies:
      protect_from_eviction: always
      memory: {factor: 1.5, max: 48Gi}
      leave_spot_after: 2

  like-argo:
    argo: {limit: "3", retryPolicy: Always, backoff: {duration: 30s, factor: 2}}
    system_limit: 10
