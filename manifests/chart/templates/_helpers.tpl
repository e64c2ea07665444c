{{/* Objects have fixed names: a cluster has one installation. */}}
{{- define "labels" -}}
app.kubernetes.io/name: tabu-extender
{{- end }}

{{- define "metadata" -}}
name: {{ index . 1 }}
namespace: {{ (first .).Release.Namespace }}
labels: { {{- include "labels" . -}} }
{{- end }}

{{- define "clusterMetadata" -}}
name: {{ . }}
labels: { {{- include "labels" . -}} }
{{- end }}

{{- define "config" -}}
{{- $derived := dict "cluster" (dict "leaseNamespace" .Release.Namespace) }}
{{- if eq .Values.mode "second-scheduler" }}
{{- $_ := set $derived "daemons" (dict "schedulers" (list .Values.secondScheduler.name)) }}
{{- end }}
{{- mergeOverwrite $derived (deepCopy .Values.config) | toYaml }}
{{- end }}

{{- define "podSettings" -}}
priorityClassName: {{ .Values.priorityClassName | quote }}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  {{- /* OpenShift assigns the user, and refuses a pod that picks its own. */}}
  {{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "securityContext" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "extender" -}}
- name: extender
  image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
  args:
    - serve
    - --config=/etc/tabu-extender/config.yaml
    - --port={{ .Values.port }}
    - --probe-host=$(POD_IP)
    - --probe-port={{ .Values.probePort }}
  env:
    - name: POD_IP
      valueFrom: {fieldRef: {fieldPath: status.podIP}}
    {{- with .Values.defaultScheduler.apiServer }}
    {{- if and .host (eq $.Values.mode "default-scheduler") }}
    - {name: KUBERNETES_SERVICE_HOST, value: {{ .host | quote }}}
    - {name: KUBERNETES_SERVICE_PORT, value: {{ .port | quote }}}
    {{- end }}
    {{- end }}
  ports:
    - {name: probes, containerPort: {{ .Values.probePort }}}
  startupProbe:
    httpGet: {path: /healthz, port: probes}
    periodSeconds: 1
    failureThreshold: 60
  # Answered by the event loop that answers the scheduler. While that hangs, each pod loses a
  # second a call, so it is restarted within ten.
  livenessProbe:
    httpGet: {path: /healthz, port: probes}
    periodSeconds: 3
    timeoutSeconds: 2
    failureThreshold: 3
    terminationGracePeriodSeconds: 1
  readinessProbe:
    httpGet: {path: /readyz, port: probes}
    periodSeconds: 5
  resources: {{- toYaml .Values.resources | nindent 4 }}
  {{- include "securityContext" . | nindent 2 }}
  volumeMounts:
    - {name: config, mountPath: /etc/tabu-extender, readOnly: true}
    {{- if eq .Values.mode "second-scheduler" }}
    - {name: extender-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
    {{- end }}
{{- end }}

{{- define "mutatingPolicyVersion" -}}
{{- $found := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $found = printf "admissionregistration.k8s.io/%s" . }}
{{- end }}
{{- end }}
{{- required "policies.routeNamespaces and policies.daemonPriorityClass need the MutatingAdmissionPolicy API, which this cluster does not serve (it is on by default from 1.36)" $found }}
{{- end }}
