{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: tabu-extender, namespace: {{ .Release.Namespace }}, labels: {{ toJson $labels }}}
spec:
  selector:
    matchLabels: { {{- include "labels" . -}} }
  podMetricsEndpoints: [{port: probes}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: tabu-extender, namespace: {{ .Release.Namespace }}, labels: {{ toJson $labels }}}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tabu-extender-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  tabu-extender.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
