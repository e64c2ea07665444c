{{- $newPods := `{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}` }}

{{- with .Values.policies.routeNamespaces }}
{{- if ne $.Values.mode "second-scheduler" }}
{{- fail "policies.routeNamespaces needs mode=second-scheduler" }}
{{- end }}
---
apiVersion: {{ include "mutatingPolicyVersion" $ }}
kind: MutatingAdmissionPolicy
metadata: {{- include "clusterMetadata" "tabu-extender-route" | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{{ $newPods }}]
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
    # The second scheduler cannot place its own pods.
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [tabu-extender]}]
  matchConditions:
    - {name: names-no-other-scheduler, expression: object.spec.schedulerName == "default-scheduler"}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: "/spec/schedulerName", value: {{ toJson $.Values.secondScheduler.name }}}]
---
apiVersion: {{ include "mutatingPolicyVersion" $ }}
kind: MutatingAdmissionPolicyBinding
metadata: {{- include "clusterMetadata" "tabu-extender-route" | nindent 2 }}
spec: {policyName: tabu-extender-route}
{{- end }}

{{- with .Values.policies.daemonPriorityClass }}
---
apiVersion: {{ include "mutatingPolicyVersion" $ }}
kind: MutatingAdmissionPolicy
metadata: {{- include "clusterMetadata" "tabu-extender-daemon-priority" | nindent 2 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  # Pods, not templates: a changed template would turn the next unrelated edit into a rollout.
  matchConstraints:
    resourceRules: [{{ $newPods }}]
  matchConditions:
    - name: daemon-pod-without-a-class
      expression: >-
        object.spec.?priorityClassName.orValue("") == ""
        && has(object.metadata.ownerReferences)
        && object.metadata.ownerReferences.exists(owner, owner.kind == "DaemonSet")
  mutations:
    # Priority admission has already filled in the last two. Without them it runs again, and
    # takes them from the class.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: "/spec/priorityClassName", value: {{ toJson . }}},
           JSONPatch{op: "remove", path: "/spec/priority"},
           JSONPatch{op: "remove", path: "/spec/preemptionPolicy"}]
---
apiVersion: {{ include "mutatingPolicyVersion" $ }}
kind: MutatingAdmissionPolicyBinding
metadata: {{- include "clusterMetadata" "tabu-extender-daemon-priority" | nindent 2 }}
spec: {policyName: tabu-extender-daemon-priority}
{{- end }}

{{- if .Values.policies.restrictNodeName.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "clusterMetadata" "tabu-extender-node-name" | nindent 2 }}
spec:
  failurePolicy: Fail
  # Schedulers are not affected: they set the name later, through a Binding.
  matchConstraints:
    resourceRules: [{{ $newPods }}]
  variables:
    - name: allowed
      expression: {{ append .Values.policies.restrictNodeName.allowed "system:nodes" | toJson | quote }}
  validations:
    - message: spec.nodeName bypasses the scheduler; use a nodeSelector or node affinity
      reason: Forbidden
      expression: >-
        object.spec.?nodeName.orValue("") == ""
        || request.userInfo.username in variables.allowed
        || request.userInfo.?groups.orValue([]).exists(group, group in variables.allowed)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "clusterMetadata" "tabu-extender-node-name" | nindent 2 }}
spec: {policyName: tabu-extender-node-name, validationActions: [Deny]}
{{- end }}
