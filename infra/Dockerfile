# From the repository's root: docker build -f infra/Dockerfile -t tiergate .

# The full image has a compiler: Faust has no wheel for Linux on ARM.
FROM python:3.14-trixie AS build
COPY . /source
RUN python -m venv /opt/tiergate && /opt/tiergate/bin/pip install --no-cache-dir /source

FROM python:3.14-slim-trixie
COPY --from=build /opt/tiergate /opt/tiergate
ENV PATH=/opt/tiergate/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HF_HOME=/cache/huggingface \
    TIERGATE_CACHE_DIR=/cache/tiergate \
    TIERGATE_METRICS__PORT=9464 \
    TIERGATE_SERVE__METRICS_PORT=9464
RUN useradd --uid 10001 --create-home tiergate \
    && install -d -o tiergate /cache \
    && tiergate init /sample
USER 10001
# Mount the folder of your tiergate.toml here. It is empty so that the sample shop is never
# served by mistake.
WORKDIR /config
# The embedding model is downloaded into this on the first start.
VOLUME /cache
HEALTHCHECK --interval=10s --start-period=10m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9464); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tiergate"]
CMD ["run"]
