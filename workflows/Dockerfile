# The image for kubernetes.yaml: docker build -f workflows/Dockerfile -t yelp-ray:0.2.0 .
FROM python:3.11-bookworm
WORKDIR /app
COPY pyproject.toml constraints.txt README.md ./
COPY yelp_ray yelp_ray
COPY workflows workflows
RUN pip install --no-cache-dir --constraint constraints.txt .
