FROM python:3.12-slim

ENV PIP_NO_CACHE_DIR=1
COPY requirements.lock /src/
RUN pip install --no-deps -r /src/requirements.lock
COPY . /src
RUN pip install --no-deps /src \
    && useradd --create-home --uid 1000 cytodist \
    && install -d -o cytodist -g cytodist -m 755 /var/cache/cytodist \
    && install -d -o cytodist -g cytodist -m 1777 /data

ENV CYTODIST_DATA_DIR=/data CYTODIST_PRINT_FIRST_KEY=false NUMBA_CACHE_DIR=/var/cache/cytodist
USER 1000
# Compiled code is specific to the processor. On another kind, the first start compiles it again.
# A user who cannot write to this folder copies it into the data directory, so everyone must be able to read it.
RUN python -c "from cytodist.warmup import warm_up; warm_up()" \
    && chmod -R a+rX "$NUMBA_CACHE_DIR"
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["cytodist"]
CMD ["serve", "--host", "0.0.0.0"]
