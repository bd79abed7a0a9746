groups:
  - name: handvox
    rules:
      - alert: HandvoxDown
        expr: absent(up{job="handvox"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No replica answers.}
      - alert: HandvoxReplicaDown
        expr: up{job="handvox"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot be scraped."}
      - alert: HandvoxFaults
        expr: sum(increase(handvox_requests_total{outcome="internal"}[5m])) > 0
        labels: {severity: critical}
        annotations: {summary: Requests fail inside the server. Its log has each one's details.}
      - alert: HandvoxRefusingWork
        expr: sum(rate(handvox_requests_total{outcome="overloaded"}[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Requests or streams are refused as overloaded. Add replicas.}
      - alert: HandvoxBusy
        expr: sum by (instance) (rate(handvox_stage_seconds_sum[5m])) / sum by (instance) (handvox_workers) > 0.7
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is so busy that live streams lose frames. Add replicas."}
      - alert: HandvoxSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(handvox_queue_seconds_bucket[5m]))) > 0.033
        for: 5m
        labels: {severity: warning}
        annotations: {summary: One frame in a hundred waits longer than a frame's time for a worker.}
