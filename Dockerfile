# hadolint global ignore=DL3008
FROM node:26-slim AS node

FROM python:3.14-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ libc6-dev libldap-dev libsasl2-dev && rm -rf /var/lib/apt/lists/*
# npm fetches the console's viewers while the package is built.
COPY --from=node /usr/local /opt/node
RUN python -m venv /opt/gbm-cds
ENV PATH=/opt/gbm-cds/bin:$PATH:/opt/node/bin
WORKDIR /source
COPY constraints.txt .
# PyTorch's CPU build is a tenth the size of the default one.
RUN pip install --no-cache-dir --constraint constraints.txt --extra-index-url https://download.pytorch.org/whl/cpu torch torchvision
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[cluster,ldap,postgresql]"

FROM python:3.14-slim
# The fonts set patients' names in any script.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-noto-core fonts-noto-cjk libldap2 && rm -rf /var/lib/apt/lists/*
RUN useradd --system --create-home --uid 10001 gbm-cds && install -d -o gbm-cds -m 700 /site
COPY --from=build /opt/gbm-cds /opt/gbm-cds
ENV PATH=/opt/gbm-cds/bin:$PATH HF_HOME=/site/cache
USER 10001
VOLUME /site
EXPOSE 11112 2575 8080
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/healthz')"]
ENTRYPOINT ["gbm-cds"]
CMD ["serve", "/site"]
