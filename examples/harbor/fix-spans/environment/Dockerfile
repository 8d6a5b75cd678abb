FROM python:3.11-slim

ENV PATH="/app/bin:${PATH}" \
    PYTHONPATH=/app/src \
    PYTHONDONTWRITEBYTECODE=1
WORKDIR /app
COPY project/ ./
RUN chmod +x bin/spans && spans 1-2
CMD ["spans", "--help"]
