# A trial installation: gbm-cds, an Orthanc that forwards to it, and Orthanc's OHIF viewer.
# They share the host's network, so that the loopback defaults of dicom_conf/ hold.
#   docker compose -f deploy/compose.yaml up
services:
  gbm-cds:
    build: ..
    command: [serve, /site, --pacs, "ORTHANC@127.0.0.1:4242"]
    network_mode: host
    volumes: ["site:/site"]
    restart: unless-stopped
  orthanc:
    image: orthancteam/orthanc
    network_mode: host
    environment:
      DICOM_WEB_PLUGIN_ENABLED: "true"
      OHIF_PLUGIN_ENABLED: "true"
      ORTHANC__AUTHENTICATION_ENABLED: "false"
      ORTHANC__STORAGE_DIRECTORY: /var/lib/orthanc/db
      ORTHANC__INDEX_DIRECTORY: /var/lib/orthanc/db
      ORTHANC__LUA_SCRIPTS: '["/etc/orthanc/forward.lua"]'
      TCP_NODELAY: "1"
    volumes:
      - ../dicom_conf/orthanc.json:/etc/orthanc/orthanc.json:ro
      - ../dicom_conf/forward.lua:/etc/orthanc/forward.lua:ro
      - orthanc:/var/lib/orthanc/db
    restart: unless-stopped
volumes:
  site:
  orthanc:
