# Workflows for scripts/argo-scenario, in groups by the settings of Argo's controller. `pods` says how each step's pods
# end; the last entry repeats, and other steps pass. `wanted` is what must come of it with retryd.

parts:
  - &pod {image: "example.com/step:1", command: [step]}
  - &step {name: step, container: *pod}
  - &once {name: step, container: *pod, retryStrategy: {limit: "1"}}
  - &a {name: a, template: step}
  - &only-a {name: all, steps: [[*a]]}
  - &members {containers: [{<<: *pod, name: fetch}, {<<: *pod, name: main, dependencies: [fetch]}]}

templates:
  - kind: WorkflowTemplate
    metadata: {name: library}
    spec:
      entrypoint: all
      arguments: {parameters: [{name: retries, value: "0"}]}
      templates:
        - *only-a
        - {<<: *step, retryStrategy: {limit: "{{workflow.parameters.retries}}"}}
        - {<<: *once, name: once}
        - {<<: *step, name: bare}
        - <<: *step
          name: opted-in
          retryStrategy:
            {retryPolicy: OnTransientError, limit: "100", expression: "lastRetry.message startsWith '[retryd:retry]'"}
  - kind: ClusterWorkflowTemplate
    metadata: {name: shared}
    spec: {templates: [*once]}

stock:
  # The user's own failures.
  - name: bad-with-param
    spec: {templates: [{name: all, steps: [[*a], [{name: b, template: step, withParam: "{{steps.a.status}}"}]]}, *step]}
    wanted: {phase: Failed}
  - name: bad-when
    spec:
      templates:
        - {name: all, steps: [[*a], [{name: b, template: step, when: "{{steps.a.status}} =="}]]}
        - {<<: *step, retryStrategy: {limit: "0"}}
    wanted: {phase: Failed}
  - name: spec-limit-0
    spec: {retryStrategy: {limit: "0"}, templates: [*step]}
    pods: {"": [fails]}
    wanted: {phase: Failed}
  - name: spec-backoff
    spec: {retryStrategy: {limit: "1", backoff: {duration: "4"}}, templates: [*step]}
    pods: {"": [evicted, fails]}
    wanted: {phase: Failed, free: 1}
  - name: sixth-try
    spec: {templates: [{<<: *step, retryStrategy: {limit: "10"}}]}
    pods: {"": [fails, fails, fails, fails, fails, passes]}
    wanted: {phase: Succeeded}
  - name: three-rounds
    spec: {templates: [{<<: *only-a, retryStrategy: {limit: "2"}}, *step]}
    pods: {"[0].a": [refused, fails]}
    wanted: {phase: Failed, free: 1}
  - name: rejected-approval
    spec: {templates: [{name: all, steps: [[*a], [{name: approve, template: ask}]]}, *step, {name: ask, suspend: {}}]}
    then: stop --node-field-selector=displayName=approve --message=rejected
    wanted: {phase: Failed}
  - name: continue-on-error
    spec: {templates: [{name: all, steps: [[{<<: *a, continueOn: {error: true}}], [{name: b, template: step}]]}, *step]}
    pods: {"[0].a": [lacks-an-artifact]}
    wanted: {phase: Succeeded}
  - name: depends-on-error
    spec: {templates: [{name: all, dag: {tasks: [*a, {name: b, template: step, depends: a.Errored}]}}, *step]}
    pods: {.a: [lacks-an-artifact]}
    wanted: {phase: Succeeded}
  - name: exit-hook-in-a-dag
    spec:
      templates:
        - {name: all, dag: {tasks: [{<<: *a, onExit: bare}, {name: b, template: step, depends: a}]}}
        - *once
        - {<<: *step, name: bare}
    pods: {.a: [evicted, fails, passes]}
    wanted: {phase: Succeeded, free: 1}
  - {name: exit-1, spec: {templates: [*step]}, pods: {"": [fails]}, wanted: {phase: Failed}}
  - {name: own-timeout, spec: {templates: [*step]}, pods: {"": [fails-to-connect]}, wanted: {phase: Failed}}
  - name: time-out
    spec: {templates: [{<<: *step, activeDeadlineSeconds: 600}]}
    pods: {"": [times-out]}
    wanted: {phase: Failed}
  - name: resource
    spec: {templates: [{name: step, resource: {action: create, manifest: "{apiVersion: v1, kind: ConfigMap}"}}]}
    pods: {"": [refused, fails]}
    wanted: {phase: Failed, free: 1}
  - name: invalid-pod-in-steps
    spec: {templates: [*only-a, &invalid {name: step, container: {<<: *pod, volumeMounts: [{name: x, mountPath: /x}]}}]}
    wanted: {phase: Failed}
  - name: invalid-pod-in-dag
    spec: {templates: [{name: all, dag: {tasks: [*a]}}, *invalid]}
    wanted: {phase: Error}
  - name: invalid-pod-and-continue
    spec:
      templates:
        - {name: all, steps: [[{<<: *a, continueOn: {error: true}}], [{name: b, template: next}]]}
        - *invalid
        - {<<: *step, name: next}
    wanted: {phase: Failed}
  - {name: invalid-pod, spec: {templates: [*invalid]}, wanted: {phase: Error}}
  - {name: deleted-by-hand, spec: {templates: [*once]}, pods: {"": [deleted]}, wanted: {phase: Failed}}
  - {name: stopped, spec: {templates: [*step]}, pods: {"": [hangs]}, then: stop, wanted: {phase: Failed}}
  - {name: terminated, spec: {templates: [*only-a, *once]}, pods: {"[0].a": [hangs]}, then: terminate, wanted: {phase: Failed}}
  - {name: deadline, spec: {activeDeadlineSeconds: 30, templates: [*step]}, pods: {"": [hangs]}, wanted: {phase: Failed}}
  - name: deadline-in-steps
    spec: {activeDeadlineSeconds: 30, templates: [*only-a, *step]}
    pods: {"[0].a": [hangs]}
    wanted: {phase: Failed}

  # The cluster's faults, with no strategy.
  - {name: refused, spec: {templates: [*step]}, pods: {"": [refused, refused, passes]}, wanted: {phase: Succeeded, free: 2}}
  - {name: no-consent, spec: {templates: [*step]}, pods: {"": [preempted]}, wanted: {phase: Failed}}
  - name: consent
    labels: {retryd/rerun: always}
    spec: {templates: [*only-a, *step]}
    pods: {"[0].a": [preempted, evicted, loses-its-store, passes]}
    wanted: {phase: Succeeded, free: 3}
  - {name: ignored, labels: {retryd/ignore: "true"}, spec: {templates: [*once]}, pods: {"": [refused]}, wanted: {phase: Failed}}
  - {name: budget-spent, spec: {templates: [*step]}, pods: {"": [refused]}, wanted: {phase: Failed, free: 10}}
  - name: inline
    spec: {templates: [{name: all, dag: {tasks: [{name: a, inline: {container: *pod}}]}}]}
    pods: {.a: [refused, passes]}
    wanted: {phase: Succeeded, free: 1}
  - name: exit-handler
    spec: {onExit: step, templates: [*only-a, *step]}
    pods: {"[0].a": [fails], .onExit: [refused, passes]}
    wanted: {phase: Failed, free: 1}
  - name: scheduled
    is_scheduled: true
    spec: {entrypoint: step, templates: [*step]}
    pods: {"": [refused, passes]}
    wanted: {phase: Succeeded, free: 1}

  # The cluster's faults, under the step's own strategy.
  - {name: evicted-then-fails, spec: {templates: [*once]}, pods: {"": [evicted, fails]}, wanted: {phase: Failed, free: 1}}
  - name: preempted-on-its-last-try
    spec: {templates: [*only-a, *once]}
    pods: {"[0].a": [fails, preempted, loses-its-store, passes]}
    wanted: {phase: Succeeded, free: 2}
  - name: limit-0
    spec: {templates: [{<<: *step, retryStrategy: {limit: 0}}]}
    pods: {"": [refused, evicted]}
    wanted: {phase: Failed, free: 1}
  - name: each-item-has-its-own
    spec: {templates: [{name: all, steps: [[{<<: *a, withItems: [eu, us]}]]}, *once]}
    pods: {"[0].a(0:eu)": [evicted, evicted, fails], "[0].a(1:us)": [fails]}
    wanted: {phase: Failed, free: 2}
  - name: own-expression
    spec: {templates: [{<<: *step, retryStrategy: {limit: "1", expression: "asInt(lastRetry.exitCode) in [1, 137]"}}]}
    pods: {"": [evicted, fails]}
    wanted: {phase: Failed, free: 1}
  - name: not-safe-to-retry
    spec:
      arguments: {parameters: [{name: is-safe, value: "false"}]}
      templates: [{<<: *step, retryStrategy: {limit: "2", expression: "{{workflow.parameters.is-safe}}"}}]
    pods: {"": [evicted]}
    wanted: {phase: Failed}
  - name: no-limit
    spec: {templates: [{<<: *step, retryStrategy: {}}]}
    pods: {"": [loses-its-store, fails, lacks-an-artifact]}
    wanted: {phase: Error, free: 1}
  - name: counts-its-retries
    spec: {templates: [{<<: *step, retryStrategy: {expression: "asInt(retries) < 1"}}]}
    pods: {"": [evicted]}
    wanted: {phase: Failed}
  - name: container-set
    spec: {templates: [{name: all, containerSet: *members, retryStrategy: {limit: "1"}}]}
    pods: {"": [refused, fails, passes]}
    wanted: {phase: Succeeded, free: 1}
  - name: missing-command
    spec: {templates: [{<<: *step, retryStrategy: {limit: "3"}}]}
    pods: {"": [lacks-its-command]}
    wanted: {phase: Failed, stopped: true}
  - {name: missing-command-once, spec: {templates: [*step]}, pods: {"": [lacks-its-command]}, wanted: {phase: Failed}}
  - name: retried-by-hand
    spec: {templates: [*only-a, *once]}
    pods: {"[0].a": [evicted, fails, fails, fails, evicted, fails]}
    then: retry
    wanted: {phase: Failed, free: 2}
  - name: resubmitted
    spec: {templates: [{name: all, steps: [[{name: z, template: bare}], [*a]]}, *once, {<<: *step, name: bare}]}
    pods: {"[0].z": [passes, refused, passes], "[1].a": [evicted, fails, fails, fails, evicted, fails]}
    then: resubmit
    wanted: {phase: Failed, free: 3}

  # Templates of other objects.
  - &whole-template
    name: whole-template
    spec: {workflowTemplateRef: {name: library}, arguments: {parameters: [{name: retries, value: "1"}]}}
    pods: {"[0].a": [preempted, fails, evicted, fails]}
    wanted: {phase: Failed, free: 2}
  - name: referred-templates
    spec:
      templates:
        - name: all
          steps:
            - [{name: a, templateRef: {name: library, template: once}}]
            - [{name: b, templateRef: {name: shared, template: step, clusterScope: true}}]
            - [{name: c, templateRef: {name: library, template: opted-in}}]
            - [{name: d, templateRef: {name: library, template: bare}}]
    pods:
      "[0].a": [evicted, fails, passes]
      "[1].b": [fails, evicted, passes]
      "[2].c": [refused, passes]
      "[3].d": [refused]
    wanted: {phase: Failed, free: 3}

# It goes after their first pods.
retryd-goes-down:
  - {name: down-given, spec: {templates: [*step]}, pods: {"": [refused]}, wanted: {phase: Failed, free: 1}}
  - {name: down-own, spec: {templates: [*once]}, pods: {"": [evicted]}, wanted: {phase: Failed, free: 1}}

kubeflow:
  - name: stock-defaults
    spec: {templates: [{name: all, dag: {tasks: [*a]}}, *step]}
    pods: {.a: [loses-its-store, lacks-an-artifact, lacks-an-artifact, passes]}
    wanted: {phase: Succeeded, free: 1}
  - {name: failure, spec: {templates: [*step]}, pods: {"": [fails]}, wanted: {phase: Failed}}
  - {name: eviction, spec: {templates: [*step]}, pods: {"": [evicted]}, wanted: {phase: Failed}}
  - name: set-retry
    spec:
      templates:
        - {name: all, dag: {tasks: [{<<: *a, arguments: {parameters: [{name: retry-max-count, value: "1"}]}}]}}
        - <<: *step
          inputs: {parameters: [{name: retry-max-count}]}
          retryStrategy: {limit: "{{inputs.parameters.retry-max-count}}", retryPolicy: Always}
    pods: {.a: [evicted, fails]}
    wanted: {phase: Failed, free: 1}

default-strategy:
  - {name: own-failure, spec: {templates: [*step]}, pods: {"": [fails, passes]}, wanted: {phase: Succeeded}}
  - {name: eviction, spec: {templates: [*step]}, pods: {"": [evicted, fails]}, wanted: {phase: Failed, free: 1}}

secure:
  - {<<: *whole-template, wanted: {phase: Failed}}
