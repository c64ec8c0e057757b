# Traefik's static configuration. The routes are in dynamic.yaml.
entryPoints:
  web:
    address: ":8000"

providers:
  file:
    filename: /etc/traefik/dynamic.yaml

global:
  checkNewVersion: false
  sendAnonymousUsage: false
