apiVersion: 1
providers:
  - name: recsys-stream
    type: file
    options:
      path: /etc/grafana/dashboards
