# Grafana fills these in from its environment. Its user needs only SELECT.
apiVersion: 1
datasources:
  - name: spystats
    uid: spystats
    type: mysql
    isDefault: true
    url: $SPYSTATS_DB_HOST
    user: $SPYSTATS_DB_USER
    jsonData:
      database: $SPYSTATS_DB_NAME
      timezone: "+00:00"
      # Rows are one window apart, so a finer interval would only show gaps.
      timeInterval: 1m
    secureJsonData:
      password: $SPYSTATS_DB_PASSWORD
