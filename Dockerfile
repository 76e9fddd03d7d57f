# One recipe for workers and the dashboard. EXTRAS chooses; a worker may take rtx for tensorrt.
# The wheels bring TensorRT and the CUDA runtime, and NVIDIA's container toolkit the host's driver.
# tensorrt and rtx need driver 580 or later. From 535 on, take tensorrt-cu12 or rtx-cu12.
FROM python:3.12-slim-bookworm
ARG EXTRAS=tensorrt,postgres,s3

RUN --mount=target=/source \
    cp -r /source /tmp/source \
    && pip install --no-cache-dir --constraint /tmp/source/constraints.txt "/tmp/source[$EXTRAS]" \
    && rm -r /tmp/source \
    && useradd --system --home-dir /var/lib/trtq trtq \
    && install -d -m 700 -o trtq -g trtq /var/lib/trtq

USER trtq
WORKDIR /var/lib/trtq
ENV TRTQ_HOME=/var/lib/trtq NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE has no such toolkit, and only mounts the driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
ENTRYPOINT ["trtq"]
CMD ["worker"]
