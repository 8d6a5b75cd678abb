FROM python:3.11-slim

ARG ACCOUNT=analyst
ARG YEAR=2025
RUN useradd --create-home --uid 1500 "$ACCOUNT"
ENV ORDERS=/srv/orders/$YEAR
COPY --chown=$ACCOUNT:$ACCOUNT orders/2025-*.csv $ORDERS/
USER $ACCOUNT
WORKDIR /home/analyst
