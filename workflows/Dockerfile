# The image for kubernetes.yaml: docker build -f workflows/Dockerfile -t yelp-ray:0.2.0 .
FROM python:3.11-bookworm
# GKE mounts the node's driver here, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
# Elsewhere, NVIDIA's container runtime mounts the parts of the driver that this names.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /app
COPY pyproject.toml constraints.txt README.md ./
COPY yelp_ray yelp_ray
COPY workflows workflows
RUN pip install --no-cache-dir --constraint constraints.txt .
