{{- if eq .Values.mode "second-scheduler" }}
{{- $subject := printf "{kind: ServiceAccount, name: tabu-extender-scheduler, namespace: %s}" .Release.Namespace }}
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {{- include "metadata" (list . "tabu-extender-token") | nindent 2 }}
  annotations: {kubernetes.io/service-account.name: tabu-extender}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "metadata" (list . "tabu-extender-scheduler") | nindent 2 }}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "clusterMetadata" (print "tabu-extender-" .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
subjects: [{{ $subject }}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "clusterMetadata" "tabu-extender-authentication-reader" | nindent 2 }}
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{{ $subject }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "metadata" (list . "tabu-extender-scheduler") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Values.secondScheduler.name | quote }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "metadata" (list . "tabu-extender-scheduler") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tabu-extender-scheduler}
subjects: [{{ $subject }}]
{{- end }}
