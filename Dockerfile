FROM python:3.12-slim

ENV PIP_NO_CACHE_DIR=1 CYTODIST_DATA_DIR=/data
COPY requirements.lock /src/
RUN pip install --no-deps -r /src/requirements.lock
COPY . /src
RUN pip install --no-deps /src \
    && useradd --create-home --uid 1000 cytodist \
    && install -d -o cytodist -g cytodist -m 700 /data

USER 1000
# Compiled code is specific to the processor. On another kind, the first start compiles it again.
RUN python -c "from cytodist.warmup import warm_up; warm_up()"
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["cytodist"]
CMD ["serve", "--host", "0.0.0.0"]
