global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Any one API process reports on the whole system. Scraping several would count everything several times.
  - job_name: recsys-stream
    authorization:
      credentials_file: /run/secrets/read_key
    static_configs:
      - targets: ["api:8000"]
