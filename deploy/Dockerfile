# From the repository's root:  docker build -f deploy/Dockerfile -t sketchwood:0.1.0 .
FROM python:3.11-slim-bookworm AS base

# Numba's cache is keyed on the CPU, so the kernels are built for a named one and not for the builder's.
# If every node has AVX2, --build-arg CPU=x86-64-v3 lets them use it.
ARG CPU=generic
ENV PATH=/opt/sketchwood/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/var/cache/sketchwood \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES=""


FROM base AS build
# --build-arg EXTRAS=[aws] adds the login by AWS IAM.
ARG EXTRAS=""
COPY . /source
RUN python -m venv --without-pip /opt/sketchwood \
    && /usr/local/bin/pip --python /opt/sketchwood/bin/python install --no-cache-dir \
        --constraint /source/deploy/constraints.txt "/source$EXTRAS"
RUN cd /opt/sketchwood/lib/python3*/site-packages \
    && find . -type d -name tests -prune -exec rm -r {} + \
    && rm -r pyarrow/include pyarrow/*flight*
RUN sketchwood compile


FROM base
RUN useradd --uid 10001 --no-create-home --home-dir /tmp sketchwood \
    && install -d -o sketchwood /srv/sketchwood/state
COPY --from=build /opt/sketchwood /opt/sketchwood
# Numba does not read a cache that it cannot write to.
COPY --from=build --chown=sketchwood /var/cache/sketchwood /var/cache/sketchwood
USER 10001
WORKDIR /srv/sketchwood
EXPOSE 6066
ENTRYPOINT ["sketchwood"]
