{{/* These take a dict: `root`, the `name` of a part, and that part's values as `own`. */}}

{{- define "trtq.selector" -}}
app.kubernetes.io/name: trtq
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name | quote }}
{{- end }}

{{- define "trtq.metadata" -}}
{{- $name := printf "%s-%s" .root.Release.Name .name -}}
{{- /* A StatefulSet adds 11 characters to its name in a label, and a label has 63. */ -}}
{{- if gt (len $name) 52 }}
{{- fail (printf "the name '%s' has over 52 characters. Try: a shorter release or pool name" $name) }}
{{- end -}}
name: {{ $name }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "trtq.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "trtq.pod" -}}
{{- $values := .root.Values -}}
automountServiceAccountToken: false
# Or Kubernetes would set variables such as TRTQ_SERVER_PORT.
enableServiceLinks: false
# So that trtq is not process 1, which gets no default action for SIGTERM and must reap orphans.
shareProcessNamespace: true
securityContext: {{ toJson $values.podSecurityContext }}
{{- range $key := list "serviceAccountName" "imagePullSecrets" }}
{{- with get $values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "affinity" "tolerations" "runtimeClassName" "priorityClassName" }}
{{- with get $.own $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
volumes:
  - { name: home, emptyDir: {} }
  - { name: tmp, emptyDir: {} }
  # In memory, so that a worker with a full disk can still tell its state.
  - { name: run, emptyDir: { medium: Memory, sizeLimit: 1Mi } }
  {{- range $values.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "trtq.container" -}}
{{- $values := .root.Values -}}
image: {{ .own.image | default $values.image | required "no image is set. Try: --set image=REGISTRY/trtq:TAG" | quote }}
imagePullPolicy: {{ $values.imagePullPolicy }}
securityContext: {{ toJson $values.securityContext }}
workingDir: /var/lib/trtq
volumeMounts:
  - { name: home, mountPath: /var/lib/trtq }
  - { name: tmp, mountPath: /tmp }
  - { name: run, mountPath: /run/trtq }
  {{- range $values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
envFrom:
  - secretRef: { name: {{ quote $values.secret }} }
env:
  - { name: HOME, value: /var/lib/trtq }
  - { name: TRTQ_HOME, value: /var/lib/trtq }
  - name: POD_NAME
    valueFrom: { fieldRef: { fieldPath: metadata.name } }
  # By name, so that a missing key stops the pod. trtq would otherwise use a store of its own.
  {{- range concat (list "TRTQ_BROKER_URL" "TRTQ_DATABASE_URL" "TRTQ_ARTIFACTS_URL") (.keys | default list) }}
  - name: {{ . }}
    valueFrom: { secretKeyRef: { name: {{ quote $values.secret }}, key: {{ . }} } }
  {{- end }}
  {{- with $values.server.ingress }}
  {{- if and .host (not (hasKey $values.env "TRTQ_DASHBOARD_URL")) }}
  # For the link in a webhook.
  - { name: TRTQ_DASHBOARD_URL, value: {{ printf "%s://%s" (ternary "https" "http" (ne .tlsSecret "")) .host | quote }} }
  {{- end }}
  {{- end }}
  {{- range $name, $value := $values.env }}
  - { name: {{ quote $name }}, value: {{ quote $value }} }
  {{- end }}
{{- end }}
