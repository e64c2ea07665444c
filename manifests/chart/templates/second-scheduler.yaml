{{- if eq .Values.mode "second-scheduler" }}
{{- $scheduler := .Values.secondScheduler }}
{{- $version := regexFind "^v[0-9]+\\.[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "metadata" (list . "tabu-extender") | nindent 2 }}
spec:
  replicas: {{ $scheduler.replicas }}
  selector:
    matchLabels: { {{- include "labels" . -}} }
  template:
    metadata:
      labels: { {{- include "labels" . -}} }
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
    spec:
      # A pod has one account. So that the extender cannot bind pods, only the scheduler's
      # container gets that account's token, and the extender gets its own from a Secret.
      serviceAccountName: tabu-extender-scheduler
      automountServiceAccountToken: false
      nodeSelector: {{ toJson $scheduler.nodeSelector }}
      tolerations: {{ toJson $scheduler.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { {{- include "labels" . -}} }
      {{- include "podSettings" . | nindent 6 }}
      containers:
        - name: kube-scheduler
          image: {{ printf "%s:%s" $scheduler.image.repository ($scheduler.image.tag | default $version) | quote }}
          command: [kube-scheduler, --config=/etc/tabu-extender/scheduler.yaml]
          livenessProbe:
            httpGet: {path: /livez, port: 10259, scheme: HTTPS}
            initialDelaySeconds: 15
          readinessProbe:
            httpGet: {path: /readyz, port: 10259, scheme: HTTPS}
          resources: {{- toYaml $scheduler.resources | nindent 12 }}
          {{- include "securityContext" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/tabu-extender, readOnly: true}
            - {name: scheduler-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        {{- include "extender" . | nindent 8 }}
      volumes:
        - {name: config, configMap: {name: tabu-extender}}
        - {name: extender-token, secret: {secretName: tabu-extender-token}}
        - name: scheduler-token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "metadata" (list . "tabu-extender") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { {{- include "labels" . -}} }
{{- end }}
