# Build from the repository's root: docker build -f infra/Dockerfile -t radlake .
FROM python:3.11-slim-bookworm

RUN apt-get update \
 && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps tini \
 && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY lib /src/lib
COPY conf /src/conf
COPY jobs /src/jobs
COPY schemas /src/schemas

ENV RADLAKE_JARS=/opt/radlake/jars
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[s3]' \
 && radlake jars --s3 \
 && chmod -R a+rX /opt/radlake \
 && useradd --create-home --uid 1000 radlake

USER 1000
WORKDIR /home/radlake
ENTRYPOINT ["tini", "--"]
CMD ["radlake", "--help"]
