# Prometheus rules. They expect the job "halbach" to be one fleet.
groups:
  - name: halbach
    rules:
      - alert: HalbachDaemonDown
        expr: up{job="halbach"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} may still forward, but checks no backend"
      - alert: HalbachNotAttached
        expr: halbach_interface_attached == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not forward on {{ $labels.interface }}"
      - alert: HalbachNotReady
        expr: halbach_ready + halbach_withdrawn == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready; halbach ready says why"
      - alert: HalbachShortage
        expr: (halbach_service_shortage unless halbach_service_primaries == 0) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} has too few healthy backends"
      - alert: HalbachNoPrimary
        expr: halbach_service_primaries == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} has no primary, and its clients are rejected"
      - alert: HalbachSeveralPrimaries
        expr: halbach_service_primaries > 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "More than one backend of {{ $labels.service }} says that it is the primary"
      - alert: HalbachHandoverStalled
        expr: halbach_service_handover_stalled == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Replaced backends of {{ $labels.service }} still serve, since the new ones are too few"
      - alert: HalbachHandshakesFailing
        expr: halbach_service_handshakes_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Clients of {{ $labels.service }} cannot connect; halbach doctor says where to look"
      - alert: HalbachBackendDown
        expr: halbach_backend_state{state="down"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} is down in {{ $labels.service }}"
      - alert: HalbachBackendFlapping
        expr: increase(halbach_backend_health_changes_total[15m]) > 6
        labels: {severity: warning}
        annotations:
          summary: "The health of {{ $labels.backend }} keeps changing"
      - alert: HalbachFleetDisagrees
        expr: count by (service) (count by (service, fingerprint) (halbach_service_info)) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Balancers have different tables for {{ $labels.service }}"
      - alert: HalbachDropping
        expr: rate(halbach_drops_total{reason=~"no_backend|rejected|no_route|no_headroom|slow_path_full"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops packets as {{ $labels.reason }}"
      - alert: HalbachFlowsRefused
        expr: rate(halbach_flows_refused_total[5m]) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The flow table of {{ $labels.instance }} is too small"
      - alert: HalbachNatPortsLow
        expr: 100 * halbach_backend_source_ports_used / halbach_backend_source_ports > 80
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Source ports towards {{ $labels.backend }} of {{ $labels.service }} are running out; add addresses to nat.source"
      - alert: HalbachNatSessionsLow
        expr: 100 * halbach_nat_sessions_held / halbach_nat_sessions_capacity > 80
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of NAT sessions; raise nat.sessions, or lower idle.udp"
      - alert: HalbachNatFull
        expr: rate(halbach_drops_total{reason=~"nat_ports_full|nat_sessions_full"}[1m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} drops new flows as {{ $labels.reason }}; halbach status has the remedy"
      - alert: HalbachSyncSuspended
        expr: halbach_sync_running == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} shares no flows; halbach status says why"
      - alert: HalbachSyncBehind
        expr: halbach_sync_peer_lag_seconds > 5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not hear of the new flows of {{ $labels.peer }}; halbach status says why"
      - alert: HalbachSyncFull
        expr: rate(halbach_sync_peer_no_room_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no room for some flows of {{ $labels.peer }}; raise flows or nat.sessions"
      - alert: HalbachGenericMode
        expr: halbach_interface_xdp_mode{mode="generic"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.interface }} of {{ $labels.instance }} runs XDP in the slow mode"
      - alert: HalbachFileRefused
        expr: halbach_config_stale == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs its last good file; halbach status says why"
      - alert: HalbachSwapFailed
        expr: increase(halbach_swap_failures_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not install a change"
