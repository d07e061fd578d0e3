FROM python:3.11-slim AS wheel
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY circuits circuits
COPY service service
COPY client client
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM python:3.11-slim
COPY requirements/service.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/service.txt
# Without its dependencies, the wheel brings no torch.
COPY --from=wheel /wheel /tmp/wheel
RUN pip install --no-cache-dir --no-deps /tmp/wheel/*.whl && useradd --create-home --uid 10001 quanvo
USER quanvo
WORKDIR /home/quanvo
ENV NUMBA_CACHE_DIR=/home/quanvo/.cache/numba
EXPOSE 8000
ENTRYPOINT ["python", "-m", "quanvo_service"]
CMD ["serve"]
