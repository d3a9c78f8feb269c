apiVersion: 1
providers:
  - name: Tiergate
    type: file
    options:
      path: /etc/tiergate
