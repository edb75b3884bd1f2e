# Build from the repository's root. docs/how-to/deploy-and-monitor.md has the rest.
#
#   docker build -f deploy/Dockerfile -t hornbill .
#   docker build -f deploy/Dockerfile -t hornbill-full --target full .

FROM python:3.11-slim AS base
# Hornbill writes only its cache and temporary files. Where /cache is read-only, both go to /tmp.
RUN install -d -o 65532 -g 65532 /cache
ENV PATH=/opt/hornbill/bin:$PATH \
    HORNBILL_CACHE=/cache \
    TMPDIR=/cache

# Every command, with TensorFlow: it opens any model, and exports.
FROM base AS full
ARG PACKAGES=""
COPY . /src
RUN python -m venv /opt/hornbill \
    && /opt/hornbill/bin/pip install --no-cache-dir dumb-init /src \
    && PIP_NO_CACHE_DIR=1 /opt/hornbill/bin/python /src/deploy/install.py --packages "$PACKAGES"
USER 65532:65532
# As process 1, dumb-init collects the workers whose parent has ended.
ENTRYPOINT ["dumb-init", "--single-child", "--", "hornbill"]

FROM base AS build
ARG EXTRAS=""
# What exported hooks import: the text of the export's requirements.txt.
ARG PACKAGES=""
COPY . /src
RUN python -m venv /opt/hornbill \
    && /opt/hornbill/bin/pip install dumb-init \
    && /opt/hornbill/bin/python /src/deploy/install.py $EXTRAS --packages "$PACKAGES"

# The server, without TensorFlow: it serves exports. Flags after the image's name are added.
FROM base AS serve
COPY --from=build /opt/hornbill /opt/hornbill
ENV MODEL_NAME=model \
    MODEL_BASE_PATH=/models
USER 65532:65532
EXPOSE 8500 8501
ENTRYPOINT ["dumb-init", "--single-child", "--", \
    "hornbill", "serve", "--host=::", "--port=8500", "--rest_api_port=8501"]
