# From the repository's root: docker build -f deploy/Dockerfile -t stockpost .

FROM python:3.11-slim-bookworm AS build
WORKDIR /source
RUN python -m venv /opt/stockpost
COPY requirements.txt ./
RUN /opt/stockpost/bin/pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN /opt/stockpost/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home stockpost \
    && install -d -o stockpost -g stockpost -m 700 /data
COPY --from=build /opt/stockpost /opt/stockpost
ENV PATH=/opt/stockpost/bin:$PATH STOCKPOST_HOST=0.0.0.0
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8420
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8420/readyz', timeout=5)"]
ENTRYPOINT ["stockpost"]
CMD ["serve"]
