# Serves the parser that is mounted at /model. docs/light-runtime.md shows how to use it.
FROM python:3.12-slim
WORKDIR /source
COPY . .
RUN python -m pip install --no-cache-dir --constraint constraints.txt ./runtime
USER nobody
EXPOSE 5005
CMD ["loras", "serve", "/model", "--host", "0.0.0.0"]
