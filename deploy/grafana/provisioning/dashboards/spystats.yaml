apiVersion: 1
providers:
  - name: spystats
    folder: spystats
    type: file
    options:
      path: /var/lib/grafana/dashboards
