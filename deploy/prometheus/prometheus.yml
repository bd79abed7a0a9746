global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: handvox
    authorization: {credentials_file: /tmp/key}
    dns_sd_configs: [{names: [replicas], type: A, port: 8000, refresh_interval: 5s}]
