# docker build --target cpu -t handvox .        No torch.
# docker build --target gpu -t handvox:gpu .    TensorRT and onnxruntime-gpu; run it with --gpus all.

FROM python:3.14-slim-bookworm AS base
# Numba keys its cache by processor, so the kernels are compiled for one that any recent x86 machine can stand in for.
# On Arm, build with --build-arg KERNEL_CPU=generic.
ARG KERNEL_CPU=x86-64-v3
ENV PATH=/opt/handvox/bin:$PATH \
    NUMBA_CPU_NAME=$KERNEL_CPU \
    NUMBA_CPU_FEATURES="" \
    HANDVOX_HOST=0.0.0.0

FROM base AS cpu-build
WORKDIR /source
COPY . .
RUN deploy/install.sh cpu /opt/handvox

FROM base AS gpu-build
WORKDIR /source
COPY . .
RUN deploy/install.sh gpu /opt/handvox

FROM base AS run
RUN useradd --uid 10001 --no-create-home handvox && install -d -o handvox /engines
USER 10001
EXPOSE 8000 50051
HEALTHCHECK --interval=10s --timeout=3s --start-period=30s CMD ["python", "/opt/handvox/healthcheck.py"]
ENTRYPOINT ["/opt/handvox/start.sh"]
CMD ["serve"]

FROM run AS gpu
COPY --from=gpu-build /opt/handvox /opt/handvox
# GKE mounts the driver there, and leaves the loader's path to the image.
ENV HANDVOX_BACKEND=tensorrt HANDVOX_ENGINE_CACHE=/engines LD_LIBRARY_PATH=/usr/local/nvidia/lib64
VOLUME /engines
HEALTHCHECK --interval=10s --timeout=3s --start-period=15m CMD ["python", "/opt/handvox/healthcheck.py"]

FROM run AS cpu
COPY --from=cpu-build /opt/handvox /opt/handvox
